package jobtab.spark;

import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Names that must equal those of src/adapters/spark/naming.rs. */
final class Naming {
  private static final int LONGEST_NAME_BYTES = 480;
  private static final int LONGEST_LABEL = 63;
  private static final Pattern[] CHANGING_PARTS = {
    Pattern.compile(
        "(?i)(^|[^0-9a-z])[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}($|[^0-9a-z])"),
    Pattern.compile(
        "(?i)(^|[^0-9])(?:19|20)[0-9]{2}"
            + "(?:[-_/.]?(?:0[1-9]|1[0-2])[-_/.]?(?:[0-2][0-9]|3[01])"
            + "(?:[t _-]?[0-9]{2}(?:[-_:.]?[0-9]{2}){0,2}(?:[.-][0-9]{3,9})?"
            + "(?:z|[+-][0-9]{2}[:-]?[0-9]{2})?)?"
            + "|[-_/](?:0[1-9]|1[0-2]))($|[^0-9])"),
    Pattern.compile("(?i)(^|[^0-9a-z])(?:[0-9]{5,}(?:_[0-9]+)*|[0-9a-f]{8,})($|[^0-9a-z])"),
  };
  private static final Pattern GAPS =
      Pattern.compile("([-_ .:/,=#@]?)[-_ .:/,=#@(\\[]*\\x00[-_ .:/,=#@()\\[\\]\\x00]*");

  private Naming() {}

  /** An application's name without the dates and ids that change from run to run. */
  static String recurring(String appName) {
    if (appName == null) {
      return null;
    }
    String name = appName.trim();
    for (Pattern part : CHANGING_PARTS) {
      // Twice, because neighbours share the separator between them.
      for (int pass = 0; pass < 2; pass++) {
        name = part.matcher(name).replaceAll("$1\0$2");
      }
    }
    StringBuffer closed = new StringBuffer();
    Matcher gap = GAPS.matcher(name);
    while (gap.find()) {
      boolean atAnEnd = gap.start() == 0 || gap.end() == name.length();
      gap.appendReplacement(closed, atAnEnd ? "" : gap.group(1).isEmpty() ? "_" : "$1");
    }
    return gap.appendTail(closed).length() == 0 ? appName.trim() : closed.toString();
  }

  /** The same from an application's name and from its pods' label. */
  static String kubernetesJob(String appName) {
    if (appName == null) {
      return null;
    }
    String label = appName.trim().toLowerCase(Locale.ROOT).replaceAll("[^a-z0-9]+", "-");
    String cut = label.substring(0, Math.min(label.length(), LONGEST_LABEL));
    return recurring(cut.replaceAll("^-|-$", ""));
  }

  /** Cuts a name to what an event may hold, between two characters. */
  static String clip(String name) {
    byte[] bytes = name.getBytes(StandardCharsets.UTF_8);
    if (bytes.length <= LONGEST_NAME_BYTES) {
      return name;
    }
    int end = LONGEST_NAME_BYTES;
    while ((bytes[end] & 0xc0) == 0x80) {
      end--;
    }
    return new String(bytes, 0, end, StandardCharsets.UTF_8);
  }
}
