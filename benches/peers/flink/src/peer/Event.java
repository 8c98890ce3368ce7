package peer;

/** The fields of an event that the job needs, under their names in the JSON. */
public class Event {
    public String type;
    public long ts;
    public String namespace;
    public String job;
    public String run;
    public String host;
    public String worker;
    public String task;
    public String status;
    public double cpus = 1;
    public double hourly_rate;
    public long input_bytes;
    public long output_bytes;

    /** The namespace, job and run as one key. */
    String runKey() {
        return namespace + '/' + job + '/' + run;
    }
}
