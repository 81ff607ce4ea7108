package dev.phonerack.app;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.json.JSONException;
import org.json.JSONObject;

/** A model that squares three floats, with its inputs and a request. */
final class Fixtures {
  private Fixtures() {}

  static JSONObject request(Path folder) throws IOException, JSONException {
    JSONObject request =
        new JSONObject(
            """
            {"protocol": 3, "backend": "onnxruntime", "provider": "cpu", "threads": 1,
             "side_files": [], "outputs": ["y"],
             "provider_options": {}, "session_config": {}, "dimensions": {}, "captures": 1,
             "warmup": {"min_runs": 2, "max_runs": 2, "budget_ms": 0}, "known_outputs": [],
             "timed": {"min_runs": 5, "max_runs": 5, "budget_ms": 0}, "deadline_ms": 60000}
            """);
    request.put("model", Files.write(folder.resolve("square.onnx"), model()).toString());
    return request.put(
        "inputs", Files.write(folder.resolve("in"), values("x", 1, 2, 3)).toString());
  }

  static byte[] values(String name, float a, float b, float c) {
    ByteBuffer file = ByteBuffer.allocate(64 + 12).order(ByteOrder.LITTLE_ENDIAN);
    file.put(text("PRV1")).putInt(1).putInt(name.length()).put(text(name));
    file.put((byte) 1).putInt(1).putInt(1).putLong(3).putLong(12).position(64);
    return file.putFloat(a).putFloat(b).putFloat(c).array();
  }

  /** The field numbers are onnx.proto's. */
  private static byte[] model() {
    byte[] type = field(2, field(1, number(1, 1), field(2, field(1, number(1, 3)))));
    byte[] x = field(1, text("x"));
    byte[] node = field(1, x, x, field(2, text("y")), field(4, text("Mul")));
    byte[] graph =
        field(
            7, node, field(2, text("g")), field(11, x, type), field(12, field(1, text("y")), type));
    return joined(number(1, 8), graph, field(8, number(2, 17)));
  }

  private static byte[] number(int field, int value) {
    return new byte[] {(byte) (field << 3), (byte) value};
  }

  private static byte[] field(int field, byte[]... parts) {
    byte[] body = joined(parts);
    return joined(new byte[] {(byte) (field << 3 | 2), (byte) body.length}, body);
  }

  private static byte[] text(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static byte[] joined(byte[]... parts) {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    for (byte[] part : parts) {
      out.writeBytes(part);
    }
    return out.toByteArray();
  }
}
