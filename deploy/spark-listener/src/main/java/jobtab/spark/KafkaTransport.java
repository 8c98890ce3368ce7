package jobtab.spark;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes events to a topic. */
final class KafkaTransport implements Transport {
  private final Map<String, Object> properties;
  private final String topic;
  private final StringSerializer keys = new StringSerializer();
  /** Made at the first send, because that can block and fail. */
  private KafkaProducer<String, byte[]> producer;

  KafkaTransport(Map<String, Object> properties, String topic) {
    properties.putIfAbsent("client.id", "jobtab-spark-listener");
    properties.putIfAbsent("linger.ms", "20");
    properties.putIfAbsent("max.block.ms", "10000");
    this.properties = properties;
    this.topic = topic;
  }

  @Override
  public int send(List<Message> messages) throws InterruptedException, ExecutionException {
    if (producer == null) {
      producer = new KafkaProducer<>(properties, keys, new ByteArraySerializer());
    }
    try {
      List<Future<RecordMetadata>> receipts = new ArrayList<>();
      for (Message message : messages) {
        Future<RecordMetadata> receipt =
            producer.send(new ProducerRecord<>(topic, message.key, message.json));
        // Without a broker, each further send would wait for max.block.ms again.
        if (receipt.isDone()) {
          receipt.get();
        }
        receipts.add(receipt);
      }
      for (Future<RecordMetadata> receipt : receipts) {
        receipt.get();
      }
      return 0;
    } catch (ExecutionException | RuntimeException failure) {
      // Some failures leave a producer unusable.
      close();
      throw failure;
    }
  }

  @Override
  public void close() {
    KafkaProducer<String, byte[]> closing = producer;
    producer = null;
    if (closing != null) {
      closing.close(Duration.ZERO);
    }
  }
}
