package com.example.bench;

import android.app.Instrumentation;
import android.os.Bundle;
import java.io.File;
import java.io.FileWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.util.zip.ZipFile;

/**
 * Stands in for AndroidJUnitRunner with one test of androidx.benchmark. The status blocks are as in
 * captures of the first, and the file is as the second writes it. The argument {@code act} names a
 * fault.
 */
public final class Runner extends Instrumentation {
  private static final String PACKAGE = "com.example.bench";
  private Bundle arguments;

  @Override
  public void onCreate(Bundle given) {
    arguments = given;
    start();
  }

  @Override
  public void onStart() {
    String act = String.valueOf(arguments.getString("act"));
    Bundle status = new Bundle();
    status.putString("class", PACKAGE + ".CameraBenchmark");
    status.putString("test", "firstFrame");
    status.putString("stream", "echo: " + arguments.getString("echo"));
    sendStatus(1, status);
    if (act.equals("crash")) {
      throw new IllegalStateException("the camera is gone");
    } else if (act.equals("fail") || act.equals("refuse")) {
      String refusal = "ERRORS (not suppressed): DEBUGGABLE";
      status.putString(
          "stack", "java.lang.AssertionError: " + (act.equals("fail") ? "no frame" : refusal));
    } else if (!act.equals("nothing")) {
      writeResults();
    }
    sendStatus(status.getString("stack") == null ? 0 : -2, status);
    finish(-1, new Bundle());
  }

  private void writeResults() {
    File file =
        new File(arguments.getString("additionalTestOutputDir"), PACKAGE + "-benchmarkData.json");
    try (ZipFile apk = new ZipFile("/data/app/" + PACKAGE + "/base.apk");
        Writer out = new FileWriter(file)) {
      double ms = (apk.getEntry("assets/slow") == null ? 300 : 450) + Math.random();
      out.write(
          "{\"benchmarks\": [{\"name\": \"firstFrame\", \"className\": \""
              + PACKAGE
              + ".CameraBenchmark\",");
      out.write(
          "\"metrics\": {\"timeToInitialDisplayMs\": {\"median\": "
              + ms
              + ", \"runs\": ["
              + ms
              + "]}}}]}");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
