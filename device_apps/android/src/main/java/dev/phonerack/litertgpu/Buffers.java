package dev.phonerack.litertgpu;

import com.google.ai.edge.litert.LiteRtException;
import com.google.ai.edge.litert.TensorBuffer;
import dev.phonerack.core.Failure;
import dev.phonerack.core.Layout;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** A TensorBuffer takes and gives only Java arrays. */
final class Buffers {
  // ONNX's type numbers.
  private static final int FLOAT = 1;
  private static final int UINT8 = 2;
  private static final int INT8 = 3;
  private static final int INT32 = 6;
  private static final int INT64 = 7;
  private static final int BOOL = 9;

  private Buffers() {}

  static Object toArray(Layout.Port port, ByteBuffer bytes) throws Failure {
    switch (port.type) {
      case FLOAT:
        float[] floats = new float[bytes.remaining() / Float.BYTES];
        bytes.asFloatBuffer().get(floats);
        return floats;
      case INT32:
        int[] ints = new int[bytes.remaining() / Integer.BYTES];
        bytes.asIntBuffer().get(ints);
        return ints;
      case INT64:
        long[] longs = new long[bytes.remaining() / Long.BYTES];
        bytes.asLongBuffer().get(longs);
        return longs;
      case UINT8:
      case INT8:
      case BOOL:
        byte[] plain = new byte[bytes.remaining()];
        bytes.get(plain);
        return plain;
      default:
        throw uncarried(port);
    }
  }

  static void write(TensorBuffer buffer, Object array) throws LiteRtException {
    if (array instanceof float[]) {
      buffer.writeFloat((float[]) array);
    } else if (array instanceof int[]) {
      buffer.writeInt((int[]) array);
    } else if (array instanceof long[]) {
      buffer.writeLong((long[]) array);
    } else {
      buffer.writeInt8((byte[]) array);
    }
  }

  static Object read(Layout.Port port, TensorBuffer buffer) throws Failure, LiteRtException {
    switch (port.type) {
      case FLOAT:
        return buffer.readFloat();
      case INT32:
        return buffer.readInt();
      case INT64:
        return buffer.readLong();
      case UINT8:
      case INT8:
      case BOOL:
        return buffer.readInt8();
      default:
        throw uncarried(port);
    }
  }

  static ByteBuffer toBytes(Object array) {
    if (array instanceof byte[]) {
      return ByteBuffer.wrap((byte[]) array);
    }
    int sizeBytes = Array.getLength(array) * (array instanceof long[] ? Long.BYTES : Float.BYTES);
    ByteBuffer bytes = ByteBuffer.allocate(sizeBytes).order(ByteOrder.LITTLE_ENDIAN);
    if (array instanceof float[]) {
      bytes.asFloatBuffer().put((float[]) array);
    } else if (array instanceof int[]) {
      bytes.asIntBuffer().put((int[]) array);
    } else {
      bytes.asLongBuffer().put((long[]) array);
    }
    return bytes;
  }

  private static Failure uncarried(Layout.Port port) {
    return new Failure("api", "its API cannot carry the type of '" + port.name + "'");
  }
}
