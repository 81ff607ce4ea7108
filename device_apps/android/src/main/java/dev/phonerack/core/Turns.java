package dev.phonerack.core;

import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * A second model in the same process, which takes turns with the first. A change in the phone then
 * slows both.
 */
final class Turns {
  private static final long MAX_WAIT_NS = TimeUnit.SECONDS.toNanos(2);

  /** The request's field {@code turns}. */
  static final class Plan {
    final Request second;
    final int minTurnRuns;
    final int maxTurnRuns;
    final long turnMs;
    final int minRuns;
    final int maxRuns;
    final long budgetNs;
    final int maxUntimed;

    Plan(Request second, JSONObject json) throws JSONException {
      JSONObject turn = json.getJSONObject("turn");
      JSONObject total = json.getJSONObject("total");
      this.second = second;
      maxUntimed = json.getInt("max_untimed");
      minTurnRuns = turn.getInt("min_runs");
      maxTurnRuns = turn.getInt("max_runs");
      turnMs = turn.getLong("budget_ms");
      minRuns = total.getInt("min_runs");
      maxRuns = total.getInt("max_runs");
      budgetNs = total.getLong("budget_ms") * 1_000_000;
    }
  }

  /** A thread went on running, and so would slow the other side. */
  private static final class NeverSlept extends Exception {
    private static final long serialVersionUID = 1;
  }

  private final Channel channel;
  private final Plan plan;
  private final Model[] models;
  private final JSONArray[] turns = {new JSONArray(), new JSONArray()};
  private int side;
  private int untimed = 1;
  private long calls;
  private long timedNs;

  /** The first model has made its own launch by now, and the second is loaded here. */
  Turns(Channel channel, Model first, Platform platform)
      throws Failure, IOException, JSONException {
    this.channel = channel;
    plan = first.request.turns;
    changeTo(1);
    channel.stage("load");
    Model second = new Model(plan.second);
    second.prepare(platform);
    second.load();
    channel.stage("first-inference");
    second.runFirst();
    channel.stage("timing");
    plan.second.warmup.run(second.workload());
    models = new Model[] {first, second};
  }

  /** Returns the result's field {@code turns}. */
  JSONObject take(Outputs outputs)
      throws Failure, IOException, InterruptedException, JSONException {
    for (Model model : models) {
      model.workload().rewind();
    }
    JSONObject result = new JSONObject().put("second", models[1].result);
    try {
      while (calls < plan.minRuns || (calls < plan.maxRuns && timedNs < plan.budgetNs)) {
        round(0, 1);
        round(1, 0);
      }
    } catch (NeverSlept e) {
      result.put("never_slept", true);
    }
    result.put("clocks", Proc.clocks()).put("memory", Proc.memory());
    changeTo(1);
    outputs.sendLast("last-timed-second", models[1]);
    if (Outputs.areWanted(plan.second)) {
      channel.stage("outputs");
      outputs.send("outputs-second", models[1]);
    }
    changeTo(0);
    return result.put("turns", new JSONArray().put(turns[0]).put(turns[1]));
  }

  /** Both make as many calls, so that a state which grows is as long on either side. */
  private void round(int leader, int follower)
      throws Failure, InterruptedException, JSONException, NeverSlept {
    int runs = turn(leader, new Phase(plan.minTurnRuns, plan.maxTurnRuns, plan.turnMs));
    turn(follower, new Phase(runs, runs, 0));
    calls += runs;
    untimed = Math.min(runs, plan.maxUntimed);
  }

  private int turn(int index, Phase phase)
      throws Failure, InterruptedException, JSONException, NeverSlept {
    Workload workload = models[index].workload();
    if (index != side) {
      waitUntilOtherThreadsSleep();
      changeTo(index);
      new Phase(untimed, untimed, 0).run(workload); // the other side has emptied the caches
    }
    workload.resumeFacts();
    phase.run(workload);
    JSONObject turn = new JSONObject();
    phase.addTo(turn);
    workload.addTo(turn, phase.runs());
    turns[index].put(turn);
    for (long latencyNs : phase.latenciesNs()) {
      timedNs += latencyNs;
    }
    return phase.runs();
  }

  private void changeTo(int index) throws JSONException {
    channel.send("side", new JSONObject().put("index", index));
    side = index;
  }

  /** A runtime's threads spin for a while after a call. Stopping that would change its speed. */
  private static void waitUntilOtherThreadsSleep() throws InterruptedException, NeverSlept {
    long giveUpAt = System.nanoTime() + MAX_WAIT_NS;
    while (Proc.runningThreads() > 1) {
      if (System.nanoTime() - giveUpAt > 0) {
        throw new NeverSlept();
      }
      Thread.sleep(1);
    }
  }
}
