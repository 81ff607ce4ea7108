package dev.phonerack.core;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import org.json.JSONException;

/** The outputs that the host checks: a workload's captures, and then those of a dataset. */
final class Outputs {
  private final Channel channel;
  private final File file;

  Outputs(Channel channel, Platform platform) {
    this.channel = channel;
    file = new File(platform.scratchDir(), "outputs");
  }

  static boolean areWanted(Request request) {
    return request.captures > 0 || !request.samples.isEmpty();
  }

  private interface Content {
    void writeTo(ValuesWriter out) throws Failure, IOException;
  }

  /** Sends the captures and the samples' outputs, and adds their digest to the model's result. */
  void send(String blob, Model model) throws Failure, IOException, JSONException {
    String sha256 =
        sendFile(blob, model.request, out -> capture(model.request, model.workload(), out));
    model.result.put("outputs_sha256", sha256);
  }

  /** Sends the outputs at the end of a phase, if the request asks for them. */
  void sendLast(String blob, Model model) throws Failure, IOException, JSONException {
    if (model.request.lastOutputs) {
      channel.stage("outputs");
      sendFile(blob, model.request, model.workload()::captureLast);
      channel.stage("timing");
    }
  }

  /** They go through a file, so that the heap holds one at a time. */
  private String sendFile(String blob, Request request, Content content)
      throws Failure, IOException, JSONException {
    try {
      String sha256;
      try (OutputStream stream = new BufferedOutputStream(new FileOutputStream(file))) {
        ValuesWriter out = new ValuesWriter(stream);
        content.writeTo(out);
        sha256 = out.sha256();
      }
      if (!request.knownOutputs.contains(sha256)) {
        try (InputStream in = new FileInputStream(file)) {
          channel.blob(blob, in);
        }
      }
      return sha256;
    } finally {
      file.delete();
    }
  }

  private static void capture(Request request, Workload workload, ValuesWriter out)
      throws Failure, IOException {
    for (int i = 0; i < request.captures; i++) {
      workload.capture(out);
    }
    int index = 0;
    for (String path : request.samples) {
      for (ValuesReader samples = new ValuesReader(path); samples.hasNext(); index++) {
        try {
          workload.captureSample(samples.next(), index == 0, out);
        } catch (Failure e) {
          throw new Failure(e.kind, "sample " + index + ": " + e.getMessage());
        }
      }
      Runtime.getRuntime().gc(); // only a collection unmaps the file, and System.gc may make none
    }
  }
}
