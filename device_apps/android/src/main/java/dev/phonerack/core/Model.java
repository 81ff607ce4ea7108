package dev.phonerack.core;

import java.io.IOException;
import java.util.Map;
import org.json.JSONException;
import org.json.JSONObject;

/**
 * A request's model, of which one process may hold several. Its steps are called in the order in
 * which they stand here, and send no message.
 */
final class Model {
  final Request request;
  final Backend backend;
  final JSONObject result = new JSONObject();
  private Map<String, Tensor> inputs;
  private Workload workload;

  Model(Request request) throws Failure {
    this.request = request;
    backend = Backends.of(request);
  }

  /** Reads the inputs and sets the runtime up. Returns the nanoseconds that the setting up took. */
  long prepare(Platform platform) throws Failure, IOException {
    inputs = ValuesReader.read(request.inputs);
    long start = System.nanoTime();
    backend.prepare(request, inputs, platform);
    return System.nanoTime() - start;
  }

  void load() throws Failure, JSONException {
    long start = System.nanoTime();
    backend.load();
    long loadNs = System.nanoTime() - start;
    workload = Workloads.of(request, backend, inputs);
    result.put("load_ns", loadNs + workload.loadNs());
  }

  void runFirst() throws Failure, JSONException {
    Phase first = new Phase(1, 1, 0);
    first.run(workload);
    result.put("first_inference_ns", first.latenciesNs()[0]);
  }

  Workload workload() {
    return workload;
  }
}
