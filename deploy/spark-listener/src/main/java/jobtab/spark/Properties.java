package jobtab.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.slf4j.LoggerFactory;

/** An application's properties as its event log shows them. What is absent is null. */
final class Properties {
  static final long MIB = 1 << 20;
  static final String DATABRICKS = "spark.databricks.clusterUsageTags.";
  private static final String REDACTED = "*********(redacted)";
  private static final String SECRETS = "(?i)secret|password|token|access[.]?key";
  private static final Pattern SIZE = Pattern.compile("([0-9]{1,18}) *(b|[kmgt]b?)?");

  private final Map<String, String> values = new HashMap<>();

  Properties(JsonNode given, JsonNode applicationStart) {
    // The log hides these values, so names made from them would differ between the two.
    Pattern secret = Pattern.compile(given.path("spark.redaction.regex").asText(SECRETS));
    for (Map.Entry<String, JsonNode> entry : given.properties()) {
      String key = entry.getKey();
      String value = entry.getValue().asText("");
      if (!secret.matcher(key).find() && !secret.matcher(value).find()) {
        set(key, value);
      } else if (key.matches("spark\\.jobtab\\.(namespace|job|version)")) {
        LoggerFactory.getLogger(JobtabListener.class)
            .warn("jobtab ignores {}, because spark.redaction.regex hides its value", key);
      }
    }
    try {
      for (JsonNode tag : Reader.JSON.readTree(first(databricks("clusterAllTags"), "[]"))) {
        set("tag." + tag.path("key").asText(), tag.path("value").asText());
      }
    } catch (IOException notJson) {
      // Then there are no tags, as in the log.
    }
    set("spark.app.name", applicationStart.path("App Name").asText(""));
    set("user", applicationStart.path("User").asText(""));
  }

  @SafeVarargs
  static <T> T first(T... candidates) {
    for (T candidate : candidates) {
      if (candidate != null) {
        return candidate;
      }
    }
    return null;
  }

  private void set(String key, String value) {
    if (!value.trim().isEmpty() && !value.equals(REDACTED)) {
      values.put(key, value.trim());
    }
  }

  String get(String key) {
    return values.get(key);
  }

  String databricks(String key) {
    return get(DATABRICKS + key);
  }

  /** A label or annotation that Spark puts on the application's pods. */
  String onPods(String kind, String key) {
    String rest = "." + kind + "." + key;
    return first(get("spark.kubernetes.executor" + rest), get("spark.kubernetes.driver" + rest));
  }

  /** A {@code spark.jobtab.} setting, with other properties filled in. */
  String own(String key) {
    String[] pieces = first(get("spark.jobtab." + key), "").split("\\$\\{", -1);
    StringBuilder text = new StringBuilder(pieces[0]);
    for (int i = 1; i < pieces.length; i++) {
      String[] nameAndRest = pieces[i].split("}", 2);
      if (nameAndRest.length < 2 || get(nameAndRest[0]) == null) {
        return null;
      }
      text.append(get(nameAndRest[0])).append(nameAndRest[1]);
    }
    return text.length() == 0 ? null : text.toString();
  }

  boolean isTrue(String key) {
    return "true".equalsIgnoreCase(get(key));
  }

  Double number(String key) {
    try {
      double number = Double.parseDouble(first(get(key), ""));
      return Double.isFinite(number) && number >= 0 ? number : null;
    } catch (NumberFormatException absent) {
      return null;
    }
  }

  /** A size like {@code 4g}, in bytes. A bare number counts in units. */
  Long size(String key, long unit) {
    Matcher size = SIZE.matcher(first(get(key), "").toLowerCase(Locale.ROOT));
    if (!size.matches()) {
      return null;
    }
    String suffix = size.group(2);
    long factor = suffix == null ? unit : 1L << 10 * "bkmgt".indexOf(suffix.charAt(0));
    return Long.parseLong(size.group(1)) * factor;
  }
}
