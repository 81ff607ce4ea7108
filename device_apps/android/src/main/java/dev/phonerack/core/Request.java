package dev.phonerack.core;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** What the host asked for. PROTOCOL.md explains the fields. */
public final class Request {
  static final int PROTOCOL = 3;

  public final String model;
  public final Layout layout;
  public final String signature;
  public final boolean reload;
  public final Generation generation;
  public final List<String> outputs;
  public final String provider;
  public final Map<String, String> providerOptions;
  public final Map<String, String> sessionConfig;
  public final Map<String, String> dimensions;
  public final List<String> customOps;
  public final int threads;
  public final String hardware;
  public final boolean profile;
  public final CompiledCache cache;
  final String backend;
  public final long periodNs;
  final Stream.Plan state;
  final List<Request> alongside = new ArrayList<>();
  final Turns.Plan turns;
  final boolean mustBeInFront;
  final long settleMs;
  final Readiness readiness;
  final Monitor monitor;
  final List<String> sideFiles;
  final String inputs;
  final List<String> samples;
  final Phase warmup;
  final Phase timed;
  final Steady steady;
  final int captures;
  final boolean lastOutputs;
  final List<String> knownOutputs;
  final long deadlineMs;
  private final JSONObject source;

  private Request(JSONObject json) throws JSONException {
    source = json;
    backend = json.getString("backend");
    model = json.getString("model");
    layout = json.isNull("layout") ? null : new Layout(json.getJSONObject("layout"));
    signature = json.isNull("signature") ? null : json.getString("signature");
    reload = json.optBoolean("reload");
    generation = json.isNull("generate") ? null : new Generation(json.getJSONObject("generate"));
    periodNs = json.optLong("period_ns");
    state = json.isNull("state") ? null : new Stream.Plan(json.getJSONObject("state"));
    JSONArray others = json.isNull("alongside") ? new JSONArray() : json.getJSONArray("alongside");
    for (int i = 0; i < others.length(); i++) {
      alongside.add(new Request(others.getJSONObject(i)));
    }
    turns = json.isNull("turns") ? null : turns(json.getJSONObject("turns"));
    readiness = json.isNull("ready") ? null : new Readiness(json.getJSONObject("ready"));
    mustBeInFront = json.optBoolean("must_be_in_front");
    settleMs = json.optLong("settle_ms");
    outputs = list(json.getJSONArray("outputs"));
    provider = json.getString("provider");
    providerOptions = map(json.getJSONObject("provider_options"));
    sessionConfig = map(json.getJSONObject("session_config"));
    dimensions = map(json.getJSONObject("dimensions"));
    customOps = list(json.isNull("custom_ops") ? new JSONArray() : json.getJSONArray("custom_ops"));
    threads = json.getInt("threads");
    hardware = json.optString("hardware");
    profile = json.optBoolean("profile");
    monitor = json.isNull("monitor") ? null : new Monitor(json.getJSONObject("monitor"));
    cache = json.isNull("cache") ? null : new CompiledCache(json.getJSONObject("cache"));
    sideFiles = list(json.getJSONArray("side_files"));
    inputs = json.getString("inputs");
    samples = list(json.isNull("samples") ? new JSONArray() : json.getJSONArray("samples"));
    warmup = phase(json.getJSONObject("warmup"));
    timed = phase(json.getJSONObject("timed"));
    steady = json.isNull("steady") ? null : new Steady(json.getJSONObject("steady"));
    captures = json.getInt("captures");
    lastOutputs = json.optBoolean("last_outputs");
    knownOutputs = list(json.getJSONArray("known_outputs"));
    deadlineMs = json.getLong("deadline_ms");
  }

  public static Request read(String path) throws Failure, IOException {
    if (path == null) {
      throw new Failure("request", "no request: start the runner with -e request FILE");
    }
    Files.probe(path);
    return parse(new String(Files.read(new File(path)), StandardCharsets.UTF_8));
  }

  static Request parse(String text) throws Failure {
    try {
      JSONObject json = new JSONObject(text);
      int protocol = json.getInt("protocol");
      if (protocol != PROTOCOL) {
        throw new Failure(
            "request", "the host speaks protocol " + protocol + ", this runner " + PROTOCOL);
      }
      return new Request(json);
    } catch (JSONException e) {
      throw new Failure("request", "malformed request: " + e.getMessage());
    }
  }

  /** Returns the same request for another model, which is one of its attachments. */
  public Request forAttachment(String name) throws Failure {
    try {
      String path = source.getJSONObject("attachments").getString(name);
      return new Request(new JSONObject(source.toString()).put("model", path));
    } catch (JSONException e) {
      throw new Failure("request", "malformed request: " + e.getMessage());
    }
  }

  private static Turns.Plan turns(JSONObject json) throws JSONException {
    return new Turns.Plan(new Request(json.getJSONObject("second")), json);
  }

  private static Phase phase(JSONObject json) throws JSONException {
    return new Phase(json.getInt("min_runs"), json.getInt("max_runs"), json.getLong("budget_ms"));
  }

  static List<String> list(JSONArray json) throws JSONException {
    List<String> items = new ArrayList<>();
    for (int i = 0; i < json.length(); i++) {
      items.add(json.getString(i));
    }
    return items;
  }

  static Map<String, String> map(JSONObject json) throws JSONException {
    Map<String, String> entries = new TreeMap<>();
    for (Iterator<String> keys = json.keys(); keys.hasNext(); ) {
      String key = keys.next();
      entries.put(key, json.getString(key));
    }
    return entries;
  }
}
