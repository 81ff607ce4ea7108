package dev.phonerack.ort;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import dev.phonerack.core.Failure;
import dev.phonerack.core.Generation;
import dev.phonerack.core.ValuesWriter;
import dev.phonerack.core.Workload;
import java.io.File;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** The greedy token loop. Each step's cache is the last step's outputs, as they are. */
final class Decoder implements Workload {
  private final List<Long> firstTokensNs = new ArrayList<>();
  private final OrtEnvironment environment;
  private final OrtSession session;
  private final Generation plan;
  private final Map<String, OnnxTensor> prompt;
  private final Map<String, OnnxTensor> feeds = new HashMap<>();
  private final Set<String> fetches = new LinkedHashSet<>();
  private final Set<String> firstFetches = new LinkedHashSet<>();
  private final Encoder encoder; // null for a model that is only a decoder
  private final List<OnnxTensor> masks = new ArrayList<>();
  private final Choices choices;
  private final int promptTokens;
  private final ByteBuffer token;
  private final ByteBuffer position;
  private boolean hasReported; // later times are not kept, or a long run would read as a leak

  /** Makes every tensor that the steps need, so that they allocate none. */
  Decoder(
      OrtEnvironment environment,
      OrtSession session,
      Generation plan,
      Map<String, OnnxTensor> prompt,
      Encoder encoder)
      throws OrtException {
    this.environment = environment;
    this.session = session;
    this.plan = plan;
    this.prompt = prompt;
    this.encoder = encoder;
    choices = new Choices(plan.newTokens);
    promptTokens = (int) prompt.get(plan.tokens).getInfo().getShape()[1];
    fetches.add(plan.logits);
    fetches.addAll(plan.cache.keySet());
    firstFetches.addAll(fetches);
    firstFetches.addAll(plan.kept.keySet());
    for (String name : plan.constants) {
      feeds.put(name, prompt.get(name));
    }
    token = feedOne(plan.tokens, 1, 1);
    position = plan.positions.isEmpty() ? null : feedOne(plan.positions, 1, 1);
    if (!plan.branch.isEmpty()) {
      feedOne(plan.branch, prompt.get(plan.branch).getInfo().getShape()).put(0, (byte) 1);
    }
    if (!plan.mask.isEmpty()) {
      makeMasks(prompt.get(plan.mask));
    }
  }

  @Override
  public void run() throws Failure {
    long start = System.nanoTime();
    try (OrtSession.Result encoded = encoder == null ? null : encoder.run()) {
      if (encoded != null) {
        prompt.put(plan.encoder.becomes, (OnnxTensor) encoded.get(0));
        feeds.put(plan.encoder.becomes, (OnnxTensor) encoded.get(0));
      }
      generate(start);
    } catch (OrtException e) {
      throw new Failure("run", e.getMessage());
    }
  }

  /** Each step's outputs are closed inside the loop. */
  @Override
  public void release() {}

  @Override
  public void capture(ValuesWriter out) throws Failure, IOException {
    run();
    choices.write(out);
  }

  @Override
  public long loadNs() {
    return encoder == null ? 0 : encoder.loadNs;
  }

  @Override
  public Map<String, File> endProfile() throws Failure {
    return encoder == null ? Collections.emptyMap() : encoder.endProfile();
  }

  @Override
  public void addTo(JSONObject result, int runs) throws JSONException {
    int count = firstTokensNs.size();
    result.put("first_tokens_ns", new JSONArray(firstTokensNs.subList(count - runs, count)));
    hasReported = true;
  }

  @Override
  public void resumeFacts() {
    hasReported = false;
  }

  private void generate(long start) throws Failure, OrtException {
    OrtSession.Result last = session.run(prompt, firstFetches);
    OrtSession.Result keeper = plan.kept.isEmpty() ? null : last; // it owns the kept tensors
    try {
      int chosen = choices.choose(0, (OnnxTensor) last.get(0));
      if (!hasReported) {
        firstTokensNs.add(System.nanoTime() - start);
      }
      int keptOutput = fetches.size();
      for (String past : plan.kept.values()) {
        feeds.put(past, (OnnxTensor) last.get(keptOutput++));
      }
      for (int step = 1; step < plan.newTokens; step++) {
        token.putInt(0, chosen); // little-endian, so this sets a 64-bit one too
        if (position != null) {
          position.putInt(0, promptTokens + step - 1);
        }
        if (!masks.isEmpty()) {
          feeds.put(plan.mask, masks.get(step - 1));
        }
        int output = 1;
        for (String past : plan.cache.values()) {
          feeds.put(past, (OnnxTensor) last.get(output++));
        }
        OrtSession.Result next = session.run(feeds, fetches);
        if (last != keeper) {
          last.close();
        }
        last = next;
        chosen = choices.choose(step, (OnnxTensor) last.get(0));
      }
    } finally {
      last.close();
      if (keeper != null && keeper != last) {
        keeper.close();
      }
    }
  }

  private ByteBuffer feedOne(String name, long... shape) throws OrtException {
    OnnxJavaType type = prompt.get(name).getInfo().type;
    ByteBuffer bytes = ByteBuffer.allocateDirect(type.size).order(ByteOrder.LITTLE_ENDIAN);
    feeds.put(name, OnnxTensor.createTensor(environment, bytes, shape, type));
    return bytes;
  }

  /** Longer and longer views of one row of ones. */
  private void makeMasks(OnnxTensor first) throws OrtException {
    OnnxJavaType type = first.getInfo().type;
    byte[] one = new byte[type.size];
    first.getByteBuffer().get(one);
    ByteBuffer ones = ByteBuffer.allocateDirect(type.size * (promptTokens + plan.newTokens));
    while (ones.hasRemaining()) {
      ones.put(one);
    }
    Buffer cursor = ones;
    for (int length = promptTokens + 1; length < promptTokens + plan.newTokens; length++) {
      cursor.clear().limit(length * type.size);
      masks.add(OnnxTensor.createTensor(environment, ones.slice(), new long[] {1, length}, type));
    }
  }
}
