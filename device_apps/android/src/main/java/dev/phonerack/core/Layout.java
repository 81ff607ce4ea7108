package dev.phonerack.core;

import java.util.ArrayList;
import java.util.List;
import org.json.JSONArray;
import org.json.JSONException;
import org.json.JSONObject;

/** A model's inputs and outputs in the file's order, for a runtime that goes by position. */
public final class Layout {
  public final String signature;
  public final List<Port> inputs;
  public final List<Port> outputs;

  /** One of them, with the shape that the file stores. */
  public static final class Port {
    public final String name;
    public final String alias;
    public final int type;
    public final long[] shape;

    Port(JSONObject json) throws JSONException {
      name = json.getString("name");
      alias = json.getString("alias");
      type = json.getInt("type");
      JSONArray sizes = json.getJSONArray("shape");
      shape = new long[sizes.length()];
      for (int i = 0; i < shape.length; i++) {
        shape[i] = sizes.getLong(i);
      }
    }
  }

  Layout(JSONObject json) throws JSONException {
    signature = json.getString("signature");
    inputs = ports(json.getJSONArray("inputs"));
    outputs = ports(json.getJSONArray("outputs"));
  }

  public int outputIndex(String name) throws Failure {
    for (int i = 0; i < outputs.size(); i++) {
      if (outputs.get(i).name.equals(name)) {
        return i;
      }
    }
    throw new Failure("run", "the model has no output " + name);
  }

  private static List<Port> ports(JSONArray json) throws JSONException {
    List<Port> ports = new ArrayList<>();
    for (int i = 0; i < json.length(); i++) {
      ports.add(new Port(json.getJSONObject(i)));
    }
    return ports;
  }
}
