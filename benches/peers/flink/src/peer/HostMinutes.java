package peer;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Splits each minute of a host among its runs, once the watermark has passed that minute. */
public class HostMinutes extends KeyedProcessFunction<String, Event, Share> {
    private static final long serialVersionUID = 1;
    static final long MINUTE = 60_000;

    /** A worker, or a task outside one, that has not stopped. */
    public static class Holder {
        public String run;
        public double cpus;
        public long unbilledSince;
        public long input;
    }

    /** One minute that is not billed yet. */
    public static class Slot {
        public Map<String, Share> runs = new HashMap<>();

        Share of(String run) {
            return runs.computeIfAbsent(run, Share::of);
        }
    }

    private transient ValueState<Double> hourlyRate;
    private transient MapState<String, Holder> holders;
    private transient MapState<Long, Slot> slots;

    @Override
    public void open(OpenContext context) {
        var runtime = getRuntimeContext();
        hourlyRate = runtime.getState(new ValueStateDescriptor<>("rate", Double.class));
        holders = runtime.getMapState(new MapStateDescriptor<>("holders", String.class, Holder.class));
        slots = runtime.getMapState(new MapStateDescriptor<>("slots", Long.class, Slot.class));
    }

    // The state is on the heap, so its objects are changed in place.
    @Override
    public void processElement(Event event, Context context, Collector<Share> out) throws Exception {
        switch (event.type) {
            case "host_up" -> hourlyRate.update(event.hourly_rate);
            case "worker_start", "task_start" -> start(event, context);
            case "worker_stop" -> stop(event, context);
            case "task_stop" -> {
                count(event, context);
                stop(event, context);
            }
            case "counters" -> {
                Holder worker = holders.get(holderKey(event));
                slot(event.ts, context).of(worker.run).workerInput += event.input_bytes - worker.input;
                worker.input = event.input_bytes;
            }
            default -> { }
        }
    }

    private void start(Event event, Context context) throws Exception {
        if (holds(event)) {
            Holder holder = new Holder();
            holder.run = event.runKey();
            holder.cpus = event.cpus;
            holder.unbilledSince = event.ts;
            holders.put(holderKey(event), holder);
            slot(event.ts, context);
        }
    }

    private void stop(Event event, Context context) throws Exception {
        if (holds(event)) {
            String key = holderKey(event);
            hold(holders.get(key), event.ts, context);
            holders.remove(key);
        }
    }

    private void count(Event task, Context context) throws Exception {
        Share share = slot(task.ts, context).of(task.runKey());
        share.taskInput += task.input_bytes;
        if (task.status.equals("succeeded")) {
            share.output += task.output_bytes;
        } else {
            share.wastedInput += task.input_bytes;
        }
    }

    /** Books the holder's time up to {@code until} in the minutes that it falls in. */
    private void hold(Holder holder, long until, Context context) throws Exception {
        while (holder.unbilledSince < until) {
            long from = holder.unbilledSince;
            holder.unbilledSince = Math.min(until, endOfMinute(from));
            slot(from, context).of(holder.run).coreMillis += holder.cpus * (holder.unbilledSince - from);
        }
    }

    private Slot slot(long time, Context context) throws Exception {
        long end = endOfMinute(time);
        Slot slot = slots.get(end);
        if (slot == null) {
            slot = new Slot();
            slots.put(end, slot);
            context.timerService().registerEventTimeTimer(end);
        }
        return slot;
    }

    @Override
    public void onTimer(long end, OnTimerContext context, Collector<Share> out) throws Exception {
        for (Holder holder : holders.values()) {
            hold(holder, end, context);
        }
        var shares = slots.get(end).runs.values();
        slots.remove(end);
        double held = shares.stream().mapToDouble(share -> share.coreMillis).sum();
        for (Share share : shares) {
            share.cost = held > 0 ? hourlyRate.value() / 60 * share.coreMillis / held : 0;
            out.collect(share);
        }
        if (!holders.isEmpty() && context.timerService().currentWatermark() < Long.MAX_VALUE) {
            slot(end, context);
        }
    }

    private static boolean holds(Event event) {
        return event.task == null || event.worker == null;
    }

    private static String holderKey(Event event) {
        return event.runKey() + '/' + (event.task == null ? event.worker : event.task);
    }

    private static long endOfMinute(long time) {
        return time - time % MINUTE + MINUTE;
    }
}
