package dev.phonerack.core;

import java.io.IOException;
import java.util.Map;
import org.json.JSONObject;

/** One inference on fixed inputs. */
final class SingleInference implements Workload {
  private final Backend backend;
  private final int outputs;

  SingleInference(Backend backend, int outputs) {
    this.backend = backend;
    this.outputs = outputs;
  }

  @Override
  public void run() throws Failure {
    backend.infer();
  }

  @Override
  public void release() {
    backend.release();
  }

  @Override
  public void capture(ValuesWriter out) throws Failure, IOException {
    backend.resetState();
    captureLast(out);
  }

  @Override
  public void captureLast(ValuesWriter out) throws Failure, IOException {
    backend.infer();
    out.beginSet(outputs);
    backend.writeOutputs(out, "");
    backend.release();
  }

  @Override
  public void captureSample(Map<String, Tensor> sample, boolean isFirst, ValuesWriter out)
      throws Failure, IOException {
    backend.feed(sample);
    capture(out);
  }

  @Override
  public void addTo(JSONObject result, int runs) {}
}
