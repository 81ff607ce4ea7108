package dev.phonerack.core;

import java.util.Map;
import org.json.JSONException;
import org.json.JSONObject;

/** Which of a decoder's inputs and outputs is which. The name of one that it lacks is empty. */
public final class Generation {
  public final int newTokens;
  public final String tokens;
  public final String mask;
  public final String positions;
  public final String branch;
  public final String logits;

  /** For each output of the cache, the input that it becomes. */
  public final Map<String, String> cache;

  Generation(JSONObject json) throws JSONException {
    newTokens = json.getInt("new_tokens");
    tokens = json.getString("tokens");
    mask = json.getString("mask");
    positions = json.getString("positions");
    branch = json.getString("branch");
    logits = json.getString("logits");
    cache = Request.map(json.getJSONObject("cache"));
  }
}
