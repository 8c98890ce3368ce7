package jobtab.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.HashMap;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkFirehoseListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.util.JsonProtocol;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Sends an application's executors and tasks to jobtab. Switch it on with {@code
 * spark.extraListeners=jobtab.spark.JobtabListener}.
 *
 * <p>It reads each event as the JSON that the event log would hold, so both give the same run.
 * Whatever goes wrong here is logged, and the application goes on.
 */
public final class JobtabListener extends SparkFirehoseListener {
  private static final Logger LOG = LoggerFactory.getLogger(JobtabListener.class);
  private static final String KAFKA = "spark.jobtab.kafka.";
  private static final long SIGN_OF_LIFE_MS = TimeUnit.MINUTES.toMillis(30);

  private final Reader reader = new Reader(this::send);
  private final Timer signsOfLife = new Timer("jobtab-signs-of-life", true);
  /** Null while the listener is off. */
  private Outbox outbox;

  private long flushMs;
  private long unreadable;

  public JobtabListener(SparkConf conf) {
    try {
      flushMs = conf.getTimeAsMs("spark.jobtab.flush_timeout", "10s");
      outbox = new Outbox(transport(conf), conf.getInt("spark.jobtab.queue_size", 100_000));
    } catch (Exception problem) {
      LOG.error("jobtab is off: {}", problem.toString());
    } catch (LinkageError missing) {
      LOG.error("jobtab is off: add org.apache.kafka:kafka-clients to the driver's class path");
    }
    TimerTask signOfLife =
        new TimerTask() {
          @Override
          public void run() {
            showLife();
          }
        };
    signsOfLife.schedule(signOfLife, SIGN_OF_LIFE_MS, SIGN_OF_LIFE_MS);
  }

  private static Transport transport(SparkConf conf) throws Exception {
    if (conf.contains(KAFKA + "bootstrap.servers")) {
      Map<String, Object> properties = new HashMap<>();
      for (scala.Tuple2<String, String> entry : conf.getAllWithPrefix(KAFKA)) {
        properties.put(entry._1(), entry._2());
      }
      return new KafkaTransport(properties, conf.get("spark.jobtab.topic", "jobtab-events"));
    }
    if (conf.contains("spark.jobtab.url")) {
      String token = conf.get("spark.jobtab.token", System.getenv("JOBTAB_TOKEN"));
      return new HttpTransport(conf.get("spark.jobtab.url"), token);
    }
    throw new IllegalArgumentException("set spark.jobtab.url or " + KAFKA + "bootstrap.servers");
  }

  @Override
  public synchronized void onEvent(SparkListenerEvent event) {
    if (outbox == null || !Reader.wants(event.getClass().getName())) {
      return;
    }
    try {
      reader.read(JsonProtocol.sparkEventToJsonString(event));
    } catch (Exception | LinkageError | StackOverflowError problem) {
      if (unreadable++ == 0) {
        // The message could quote the event, and with it a secret.
        LOG.warn("jobtab cannot read a {}: {}", event.getClass(), problem.getClass());
      }
    }
    if (reader.hasEnded()) {
      signsOfLife.cancel();
      outbox.close(flushMs);
      outbox = null;
      if (unreadable > 0) {
        LOG.warn("jobtab could not read {} of Spark's events", unreadable);
      }
    }
  }

  /** Without this, an idle application's executors would count as lost after a day. */
  private synchronized void showLife() {
    if (outbox != null) {
      reader.showLife(System.currentTimeMillis());
    }
  }

  private void send(ObjectNode event) {
    outbox.offer(event);
  }
}
