package jobtab.spark;

import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Prints the events that the listener would have sent for each uncompressed log. */
public final class Replay {
  private Replay() {}

  public static void main(String[] logs) throws IOException {
    PrintStream out = new PrintStream(System.out, true, "UTF-8");
    for (String log : logs) {
      Reader reader = new Reader(out::println);
      for (String line : Files.readAllLines(Paths.get(log))) {
        reader.read(line);
      }
    }
  }
}
