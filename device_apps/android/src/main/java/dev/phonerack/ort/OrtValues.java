package dev.phonerack.ort;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxSequence;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.TensorInfo;
import dev.phonerack.core.Failure;
import dev.phonerack.core.Tensor;
import dev.phonerack.core.ValuesWriter;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;

/** Converts between the protocol's values and the runtime's. */
final class OrtValues {
  /** Indexed by ONNX's type number, which is not the Java API's own. */
  private static final List<String> TYPES =
      Arrays.asList(
          ("UNDEFINED FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32"
                  + " UINT64 COMPLEX64 COMPLEX128 BFLOAT16")
              .split(" "));

  private OrtValues() {}

  static OnnxTensor feed(OrtEnvironment environment, String name, Tensor tensor)
      throws Failure, OrtException {
    if (tensor.strings != null) {
      return OnnxTensor.createTensor(environment, tensor.strings, tensor.shape);
    }
    String type = tensor.type < TYPES.size() ? TYPES.get(tensor.type) : "number " + tensor.type;
    for (OnnxJavaType javaType : OnnxJavaType.values()) {
      if (javaType.name().equals(type)) {
        return OnnxTensor.createTensor(environment, tensor.bytes, tensor.shape, javaType);
      }
    }
    throw new Failure("type", "input '" + name + "' has type " + type.toLowerCase(Locale.ROOT));
  }

  static void write(ValuesWriter out, String name, OnnxValue value)
      throws Failure, IOException, OrtException {
    if (value instanceof OnnxTensor) {
      out.tensor(tensor(name, (OnnxTensor) value));
    } else if (value instanceof OnnxMap) {
      Map<Object, Object> entries = new TreeMap<>(((OnnxMap) value).getValue());
      out.map(column(entries.keySet()), column(entries.values()));
    } else if (value instanceof OnnxSequence) {
      List<? extends OnnxValue> items = ((OnnxSequence) value).getValue();
      out.beginSequence(items.size());
      for (OnnxValue item : items) {
        write(out, name, item);
        item.close();
      }
    } else {
      throw new Failure("type", "output '" + name + "' is neither a tensor, a sequence nor a map");
    }
  }

  private static Tensor tensor(String name, OnnxTensor tensor) throws Failure, OrtException {
    TensorInfo info = tensor.getInfo();
    String type = info.onnxType.name().replace("ONNX_TENSOR_ELEMENT_DATA_TYPE_", "");
    if (info.type == OnnxJavaType.UNKNOWN) {
      throw new Failure("type", "output '" + name + "' has type " + type.toLowerCase(Locale.ROOT));
    }
    long[] shape = info.getShape();
    boolean empty = false;
    for (long size : shape) {
      empty |= size == 0; // the API has no buffer, and no array, for such a tensor
    }
    if (info.type == OnnxJavaType.STRING) {
      List<String> strings = new ArrayList<>();
      if (!empty) {
        flatten(tensor.getValue(), strings);
      }
      return new Tensor(shape, strings.toArray(new String[0]));
    }
    ByteBuffer bytes = empty ? ByteBuffer.allocate(0) : tensor.getByteBuffer();
    return new Tensor(TYPES.indexOf(type), shape, bytes);
  }

  private static void flatten(Object value, List<String> strings) {
    if (value instanceof Object[]) {
      for (Object item : (Object[]) value) {
        flatten(item, strings);
      }
    } else {
      strings.add((String) value);
    }
  }

  /** A map's keys, or its values. */
  private static Tensor column(Collection<Object> items) {
    long[] shape = {items.size()};
    Object first = items.isEmpty() ? "" : items.iterator().next();
    if (first instanceof String) {
      return new Tensor(shape, items.toArray(new String[0]));
    }
    ByteBuffer bytes = ByteBuffer.allocate(items.size() * 8).order(ByteOrder.LITTLE_ENDIAN);
    for (Object item : items) {
      if (item instanceof Long) {
        bytes.putLong((Long) item);
      } else if (item instanceof Float) {
        bytes.putFloat((Float) item);
      } else {
        bytes.putDouble((Double) item);
      }
    }
    String type = first instanceof Long ? "INT64" : first instanceof Float ? "FLOAT" : "DOUBLE";
    ByteBuffer filled = ByteBuffer.wrap(bytes.array(), 0, bytes.position());
    return new Tensor(TYPES.indexOf(type), shape, filled);
  }
}
