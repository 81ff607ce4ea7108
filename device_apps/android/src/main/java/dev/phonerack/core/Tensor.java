package dev.phonerack.core;

import java.nio.ByteBuffer;

/** A tensor as a values file holds it: either bytes or strings. */
public final class Tensor {
  public static final int STRING = 8;

  /** ONNX's element type number. */
  public final int type;

  public final long[] shape;
  public final ByteBuffer bytes;
  public final String[] strings;

  public Tensor(int type, long[] shape, ByteBuffer bytes) {
    this.type = type;
    this.shape = shape;
    this.bytes = bytes;
    strings = null;
  }

  public Tensor(long[] shape, String[] strings) {
    type = STRING;
    this.shape = shape;
    bytes = null;
    this.strings = strings;
  }
}
