package dev.phonerack.core;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import org.json.JSONException;
import org.json.JSONObject;

/** Messages to the host. The launch and its watchdog share it, and the first to end it wins. */
final class Channel {
  private static final int CHUNK_BYTES = 48_000;

  private final Platform platform;
  private final JSONObject blobs = new JSONObject();
  private boolean ended;

  Channel(Platform platform) {
    this.platform = platform;
  }

  synchronized void send(String event, JSONObject fields) throws JSONException {
    if (!ended) {
      platform.send(fields.put("event", event).toString());
    }
  }

  void stage(String stage) throws JSONException {
    send("stage", new JSONObject().put("stage", stage));
  }

  void blob(String name, InputStream in) throws IOException, JSONException {
    Sha256 digest = new Sha256();
    byte[] chunk = new byte[CHUNK_BYTES];
    int index = 0;
    for (int count; (count = in.read(chunk)) > 0; index++) {
      digest.update(chunk, count);
      JSONObject fields = new JSONObject().put("blob", name).put("index", index);
      send("chunk", fields.put("data", platform.base64(chunk, count)));
    }
    synchronized (this) {
      blobs.put(name, new JSONObject().put("chunks", index).put("sha256", digest.hex()));
    }
  }

  synchronized void end(JSONObject result) throws IOException, JSONException {
    if (!ended) {
      blob("result", new ByteArrayInputStream(result.toString().getBytes(StandardCharsets.UTF_8)));
      send("end", new JSONObject().put("blobs", blobs));
      ended = true;
      platform.finish(!result.has("error"));
    }
  }
}
