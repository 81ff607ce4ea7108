package dev.phonerack.core;

import java.util.Map;

/** Chooses the workload that a request asks for. */
public final class Workloads {
  /** A backend whose tensors can go from one step to the next without a copy. */
  public interface Generating {
    Workload tokenLoop(Generation plan) throws Failure;
  }

  private Workloads() {}

  public static Workload of(Request request, Backend backend, Map<String, Tensor> inputs)
      throws Failure {
    if (request.state != null) {
      return new Stream(backend, request, inputs);
    }
    if (request.generation == null) {
      return new SingleInference(backend, request.outputs.size());
    }
    if (!(backend instanceof Generating)) {
      throw new Failure("request", backend.name() + " cannot feed a model's outputs back");
    }
    return ((Generating) backend).tokenLoop(request.generation);
  }
}
