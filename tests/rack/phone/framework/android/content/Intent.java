package android.content;

public class Intent {
  final Class<?> target;

  public Intent(Context context, Class<?> target) {
    this.target = target;
  }

  public Intent addFlags(int flags) {
    return this;
  }
}
