package dev.phonerack.core;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import org.json.JSONException;
import org.json.JSONObject;

/** Inferences that each get their state from the one before. */
final class Stream implements Workload {
  private final Backend backend;
  private final Request request;
  private final Plan plan;
  private final Map<String, Tensor> first;
  private final int restartAfter;
  private long calls;
  private boolean isGrowing;
  private boolean mustRewind;
  private boolean wasReset;

  /** The request's field {@code state}. */
  static final class Plan {
    private final Map<String, String> outputsByInput;
    private final int checkedSteps;
    private final int restartAfter;

    Plan(JSONObject json) throws JSONException {
      outputsByInput = Request.map(json.getJSONObject("inputs"));
      checkedSteps = json.getInt("checked_steps");
      restartAfter = json.getInt("restart_after");
    }
  }

  Stream(Backend backend, Request request, Map<String, Tensor> first) {
    this.backend = backend;
    this.request = request;
    this.first = first;
    plan = request.state;
    restartAfter = Math.max(plan.restartAfter, request.timed.minRuns());
  }

  @Override
  public void run() throws Failure {
    if (mustRewind) {
      rewind();
      wasReset = true;
    }
    backend.infer();
    mustRewind = ++calls == restartAfter && isGrowing; // it would go on growing without bound
    if (!mustRewind) {
      isGrowing = backend.carry(plan.outputsByInput);
    }
  }

  @Override
  public void release() {
    backend.release();
  }

  @Override
  public void rewind() throws Failure {
    backend.dropCarried();
    backend.feed(first);
    calls = 0;
    isGrowing = false;
    mustRewind = false;
    wasReset = false;
  }

  @Override
  public boolean wasReset() {
    return wasReset;
  }

  /** A state that was reset is first grown again, to the longest that the phase gave it. */
  @Override
  public void captureLast(ValuesWriter out) throws Failure, IOException {
    while (wasReset && calls < restartAfter - 1) {
      run();
      release();
    }
    backend.infer();
    out.beginSet(request.outputs.size());
    backend.writeOutputs(out, "");
    backend.release();
  }

  @Override
  public void capture(ValuesWriter out) throws Failure, IOException {
    rewind();
    backend.resetState();
    out.beginSet(plan.checkedSteps * request.outputs.size());
    for (int step = 1; step <= plan.checkedSteps; step++) {
      advance(out, " at step " + step);
    }
  }

  @Override
  public void captureSample(Map<String, Tensor> sample, boolean isFirst, ValuesWriter out)
      throws Failure, IOException {
    if (isFirst) {
      rewind();
      backend.resetState();
    }
    Map<String, Tensor> inputs = new LinkedHashMap<>(sample);
    for (String name : plan.outputsByInput.keySet()) {
      inputs.put(name, first.get(name)); // what is carried takes its place
    }
    backend.feed(inputs);
    out.beginSet(request.outputs.size());
    advance(out, "");
  }

  private void advance(ValuesWriter out, String suffix) throws Failure, IOException {
    backend.infer();
    backend.writeOutputs(out, suffix);
    backend.carry(plan.outputsByInput);
    backend.release();
  }

  @Override
  public void addTo(JSONObject result, int runs) {}
}
