package jobtab.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import jobtab.spark.Transport.Message;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A bounded queue, and the thread that sends it on until that works. */
final class Outbox {
  private static final Logger LOG = LoggerFactory.getLogger(JobtabListener.class);
  private static final int BATCH_EVENTS = 2_000;
  private static final long FIRST_RETRY_MS = 200;
  private static final long LONGEST_RETRY_MS = 5_000;
  /** Room beyond the queue's size for what is not a task: executors decide what a run costs. */
  private static final int RESERVE = 10_000;

  private final Transport transport;
  private final int size;
  private final BlockingQueue<Message> queue;
  private final Thread sender = new Thread(this::sendAll, "jobtab-sender");
  private final AtomicLong delivered = new AtomicLong();
  private long offered;
  private boolean hasOverflowed;
  private volatile boolean closing;

  Outbox(Transport transport, int size) {
    this.transport = transport;
    this.size = size;
    this.queue = new LinkedBlockingQueue<>(Math.addExact(size, RESERVE));
    sender.setDaemon(true);
    sender.start();
  }

  /** Never blocks. An event that does not fit is dropped, and counted. */
  void offer(ObjectNode event) {
    offered++;
    String key = event.path(event.has("host") ? "host" : "run").asText();
    boolean fits =
        (queue.size() < size || !event.has("task"))
            && queue.offer(new Message(key, event.toString().getBytes(StandardCharsets.UTF_8)));
    if (!fits && !hasOverflowed) {
      hasOverflowed = true;
      LOG.warn("jobtab's queue is full (spark.jobtab.queue_size), so events are being dropped");
    }
  }

  /** Waits at most this long for the queue to be sent, and logs what was not. */
  void close(long timeoutMs) {
    closing = true;
    try {
      sender.join(Math.max(timeoutMs, 1));
    } catch (InterruptedException stopping) {
      Thread.currentThread().interrupt();
    }
    sender.interrupt();
    long dropped = offered - delivered.get();
    if (dropped == 0) {
      LOG.info("jobtab was sent {} events", offered);
    } else {
      LOG.warn("jobtab dropped {} of {} events; import the event log for those", dropped, offered);
    }
  }

  private void sendAll() {
    try {
      while (!closing || !queue.isEmpty()) {
        Message first = queue.poll(100, TimeUnit.MILLISECONDS);
        if (first != null) {
          List<Message> batch = new ArrayList<>();
          batch.add(first);
          queue.drainTo(batch, BATCH_EVENTS - 1);
          deliver(batch);
        }
      }
    } catch (InterruptedException outOfTime) {
      // What is left has been counted as dropped.
    } finally {
      try {
        transport.close();
      } catch (RuntimeException problem) {
        LOG.debug("jobtab's connection did not close", problem);
      }
    }
  }

  private void deliver(List<Message> batch) throws InterruptedException {
    for (long waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_RETRY_MS)) {
      try {
        delivered.addAndGet(batch.size() - transport.send(batch));
        return;
      } catch (InterruptedException outOfTime) {
        throw outOfTime;
      } catch (Exception | LinkageError problem) {
        // Kafka's client reports the end of the flush's time as a failure of its own.
        if (waitMs == FIRST_RETRY_MS && !sender.isInterrupted()) {
          LOG.warn("jobtab cannot be reached, and will be tried again: {}", problem.toString());
        }
        Thread.sleep(waitMs);
      }
    }
  }
}
