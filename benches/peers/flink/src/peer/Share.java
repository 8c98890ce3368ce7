package peer;

/** What a run used of one host's minute, or the sum of several such. */
public class Share {
    public String run;
    public boolean endsRun;
    public double coreMillis;
    public double cost;
    public long taskInput;
    public long workerInput;
    public long wastedInput;
    public long output;

    static Share of(String run) {
        Share share = new Share();
        share.run = run;
        return share;
    }

    static Share ending(Event event) {
        Share share = of(event.runKey());
        share.endsRun = true;
        return share;
    }

    void add(Share other) {
        cost += other.cost;
        taskInput += other.taskInput;
        workerInput += other.workerInput;
        wastedInput += other.wastedInput;
        output += other.output;
    }

    double readRatio() {
        return (double) (Math.max(taskInput, workerInput) - wastedInput) / output;
    }
}
