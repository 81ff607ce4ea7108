package android.view;

public class Window {
  public void addFlags(int flags) {}

  public void clearFlags(int flags) {}

  public WindowManager.LayoutParams getAttributes() {
    return new WindowManager.LayoutParams();
  }

  public void setAttributes(WindowManager.LayoutParams attributes) {}
}
