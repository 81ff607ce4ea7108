package dev.phonerack.core;

import java.io.File;
import java.io.IOException;
import java.util.Collections;
import java.util.Map;
import org.json.JSONException;
import org.json.JSONObject;

/** What one timed run is. A workload uses a backend whose model is loaded. */
public interface Workload {
  /** One run, which is what is timed. Its outputs are held until {@link #release}. */
  void run() throws Failure;

  void release();

  /** Makes one more run, and writes the outputs that the host checks. */
  void capture(ValuesWriter out) throws Failure, IOException;

  /** Makes one more run from the state that a phase has left, and writes its outputs. */
  default void captureLast(ValuesWriter out) throws Failure, IOException {
    capture(out);
  }

  /** Runs one sample of a dataset, and writes its outputs. */
  default void captureSample(Map<String, Tensor> sample, boolean isFirst, ValuesWriter out)
      throws Failure, IOException {
    throw new Failure("request", "this workload takes no samples");
  }

  /** Goes back to the first call's state, so that a phase does not depend on the last one. */
  default void rewind() throws Failure {}

  /** Whether it has reset a growing state by itself since the last {@link #rewind}. */
  default boolean wasReset() {
    return false;
  }

  /** The time that it took to load any further model of its own. */
  default long loadNs() {
    return 0;
  }

  /** Ends that model's recording, and returns its files by the name of their blob. */
  default Map<String, File> endProfile() throws Failure {
    return Collections.emptyMap();
  }

  /**
   * Keeps what {@link #addTo} needs again. It stops once it has reported, so that no load grows.
   */
  default void resumeFacts() {}

  /** Adds what only this workload knows. The last `runs` runs were the timed ones. */
  void addTo(JSONObject result, int runs) throws JSONException;
}
