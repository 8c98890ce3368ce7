package peer;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Adds up a run's shares, and gives the total once the minute of its end is billed. */
public class RunTotals extends KeyedProcessFunction<String, Share, Share> {
    private static final long serialVersionUID = 1;

    private transient ValueState<Share> total;

    @Override
    public void open(OpenContext context) {
        total = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Share.class));
    }

    @Override
    public void processElement(Share share, Context context, Collector<Share> out) throws Exception {
        Share sum = total.value() == null ? Share.of(share.run) : total.value();
        sum.add(share);
        total.update(sum);
        if (share.endsRun) {
            context.timerService().registerEventTimeTimer(context.timestamp() + HostMinutes.MINUTE);
        }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<Share> out) throws Exception {
        out.collect(total.value());
        total.clear();
    }
}
