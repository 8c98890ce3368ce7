package jobtab.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URL;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Posts events to a daemon. */
final class HttpTransport implements Transport {
  private static final Logger LOG = LoggerFactory.getLogger(JobtabListener.class);

  private final URL route;
  private final String token;
  private boolean hasExplainedRefusal;

  HttpTransport(String url, String token) throws IOException {
    String base = (url.contains("://") ? url : "http://" + url).replaceAll("/+$", "");
    this.route = URI.create(base + "/api/v1/events").toURL();
    this.token = token;
  }

  @Override
  public int send(List<Message> messages) throws IOException {
    HttpURLConnection connection = (HttpURLConnection) route.openConnection();
    connection.setConnectTimeout(5_000);
    connection.setReadTimeout(60_000);
    connection.setInstanceFollowRedirects(false);
    connection.setDoOutput(true);
    connection.setRequestProperty("Content-Type", "application/x-ndjson");
    if (token != null) {
      connection.setRequestProperty("Authorization", "Bearer " + token.trim());
    }
    try (OutputStream body = connection.getOutputStream()) {
      for (Message message : messages) {
        body.write(message.json);
        body.write('\n');
      }
    }
    int status = connection.getResponseCode();
    JsonNode answer;
    try (InputStream body =
        status < 400 ? connection.getInputStream() : connection.getErrorStream()) {
      answer = body == null ? Reader.JSON.missingNode() : Reader.JSON.readTree(body);
    } catch (IOException notJson) {
      answer = Reader.JSON.missingNode();
    }
    if (!answer.has("rejected")) {
      String cause = answer.path("error").asText("check spark.jobtab.url");
      throw new IOException("the daemon answered " + status + ": " + cause);
    }
    if (answer.path("errors").size() > 0 && !hasExplainedRefusal) {
      hasExplainedRefusal = true;
      LOG.warn("jobtab refused an event: {}", answer.at("/errors/0/reason").asText());
    }
    return answer.path("rejected").asInt();
  }
}
