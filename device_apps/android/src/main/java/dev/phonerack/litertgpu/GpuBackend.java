package dev.phonerack.litertgpu;

import com.google.ai.edge.litert.Accelerator;
import com.google.ai.edge.litert.CompiledModel;
import com.google.ai.edge.litert.CompiledModel.GpuOptions;
import com.google.ai.edge.litert.LiteRtException;
import com.google.ai.edge.litert.TensorBuffer;
import dev.phonerack.core.Failure;
import dev.phonerack.core.Layout;
import dev.phonerack.core.Platform;
import dev.phonerack.core.Request;
import dev.phonerack.core.Tensor;
import dev.phonerack.litert.LiteRtBackend;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** LiteRT 2 reaches a GPU only through CompiledModel. */
public class GpuBackend extends LiteRtBackend {
  private final Map<String, TensorBuffer> feeds = new HashMap<>();
  private final Map<String, TensorBuffer> fetches = new HashMap<>();
  private CompiledModel.Options options;
  private Object[] inputArrays;
  private Object[] outputArrays;
  private int[] fetched;
  private CompiledModel model;

  @Override
  public void prepare(Request request, Map<String, Tensor> given, Platform platform)
      throws Failure {
    super.prepare(request, given, platform);
    outputArrays = new Object[request.layout.outputs.size()];
    fetched = new int[request.outputs.size()];
    for (int i = 0; i < fetched.length; i++) {
      fetched[i] = request.layout.outputIndex(request.outputs.get(i));
    }
    options = options();
  }

  CompiledModel.Options options() throws Failure {
    // With the CPU too, so that a model which the GPU takes only in part is measured.
    CompiledModel.Options chosen = new CompiledModel.Options(Accelerator.GPU, Accelerator.CPU);
    chosen.setCpuOptions(cpuOptions(null));
    GpuOptions.Precision precision = choice(GpuOptions.Precision.values(), "precision");
    GpuOptions.Backend api = choice(GpuOptions.Backend.values(), "backend");
    String folder = request.cache == null ? null : request.cache.folder();
    String key = folder == null ? null : "model";
    Boolean keepsProgram = folder == null ? null : Boolean.TRUE;
    chosen.setGpuOptions(
        new GpuOptions(
            null,
            null,
            null,
            precision,
            null,
            null,
            folder,
            key,
            keepsProgram,
            null,
            null,
            null,
            api,
            null,
            null));
    return chosen;
  }

  CompiledModel.CpuOptions cpuOptions(String weightCache) {
    return new CompiledModel.CpuOptions(
        request.threads > 0 ? request.threads : null, null, weightCache);
  }

  @Override
  protected void take(Map<String, Tensor> given) throws Failure {
    super.take(given);
    inputArrays = new Object[inputs.size()];
    for (int i = 0; i < inputArrays.length; i++) {
      Layout.Port port = request.layout.inputs.get(i);
      if (!Arrays.equals(inputs.get(i).shape, port.shape)) {
        throw new Failure(
            "api",
            "its API cannot resize '"
                + port.name
                + "' from "
                + Arrays.toString(port.shape)
                + ". Convert the model with the shape that your app uses");
      }
      inputArrays[i] = Buffers.toArray(port, inputs.get(i).bytes);
    }
  }

  @Override
  public void load() throws Failure {
    Layout layout = request.layout;
    try {
      model = compile(options);
      for (Layout.Port port : layout.inputs) {
        feeds.put(port.alias, model.createInputBuffer(port.alias, layout.signature));
      }
      for (Layout.Port port : layout.outputs) {
        fetches.put(port.alias, model.createOutputBuffer(port.alias, layout.signature));
      }
    } catch (LiteRtException e) {
      throw new Failure("load", String.valueOf(e.getMessage()));
    }
  }

  CompiledModel compile(CompiledModel.Options chosen) throws LiteRtException {
    return CompiledModel.create(request.model, chosen);
  }

  @Override
  protected void unload() {
    for (TensorBuffer buffer : feeds.values()) {
      buffer.close();
    }
    for (TensorBuffer buffer : fetches.values()) {
      buffer.close();
    }
    model.close();
  }

  /** With the copies both ways: reading an output is what waits for the GPU. */
  @Override
  public void infer() throws Failure {
    Layout layout = request.layout;
    try {
      for (int i = 0; i < inputArrays.length; i++) {
        Buffers.write(feeds.get(layout.inputs.get(i).alias), inputArrays[i]);
      }
      model.run(feeds, fetches, layout.signature);
      for (int index : fetched) {
        Layout.Port port = layout.outputs.get(index);
        outputArrays[index] = Buffers.read(port, fetches.get(port.alias));
      }
    } catch (LiteRtException e) {
      throw new Failure("run", String.valueOf(e.getMessage()));
    }
  }

  @Override
  protected Tensor output(int index) {
    Layout.Port port = request.layout.outputs.get(index);
    return new Tensor(port.type, port.shape, Buffers.toBytes(outputArrays[index]));
  }

  private <T extends Enum<T>> T choice(T[] values, String option) throws Failure {
    String text = request.providerOptions.get(option);
    for (T value : values) {
      if (value.name().equalsIgnoreCase(text)) {
        return value;
      }
    }
    if (text == null) {
      return null;
    }
    String known = Arrays.toString(values).toLowerCase(Locale.ROOT);
    throw new Failure("request", "gpu has no " + option + " '" + text + "'. Choose from " + known);
  }
}
