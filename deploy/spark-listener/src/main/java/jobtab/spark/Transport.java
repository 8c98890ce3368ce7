package jobtab.spark;

import java.util.List;

/** A way to jobtab. Only the outbox's thread uses it. */
interface Transport {
  /** Returns once the messages have arrived, with how many were refused. A repeat does no harm. */
  int send(List<Message> messages) throws Exception;

  default void close() {}

  /** An event as JSON, and its Kafka key. */
  final class Message {
    final String key;
    final byte[] json;

    Message(String key, byte[] json) {
      this.key = key;
      this.json = json;
    }
  }
}
