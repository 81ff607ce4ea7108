package dev.phonerack.core;

import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** The models of a request's {@code alongside}, which run while the main one is timed. */
final class Others {
  private final List<Other> others = new ArrayList<>();

  /** Loads them one after another. */
  Others(List<Request> requests, Platform platform) throws Failure, InterruptedException {
    for (Request request : requests) {
      Other other = new Other(others.size());
      other.load(request, platform);
      others.add(other);
    }
  }

  /** Each makes at least one call, and goes on at its own pace until {@link #stop}. */
  void start(boolean isTimed) throws InterruptedException {
    for (Other other : others) {
      other.start(isTimed);
    }
  }

  void stop() throws Failure, InterruptedException {
    for (Other other : others) {
      other.askToStop();
    }
    for (Other other : others) {
      other.awaitStop();
    }
  }

  void sendLast(String blob, Outputs outputs) throws Failure, InterruptedException {
    for (Other other : others) {
      other.sendLast(blob, outputs);
    }
  }

  void addTo(JSONObject result, Outputs outputs)
      throws Failure, InterruptedException, JSONException {
    JSONArray results = new JSONArray();
    for (Other other : others) {
      results.put(other.result(outputs));
    }
    if (!others.isEmpty()) {
      result.put("alongside", results);
    }
  }
}
