package android.widget;

import android.content.Context;
import android.view.View;
import vphone.AppProcess;

public class TextView extends View {
  String text = "";

  public TextView(Context context) {}

  public final void setText(CharSequence shown) {
    text = shown.toString();
    AppProcess.called("screen " + text.replace('\n', ' '));
  }

  public void setAllCaps(boolean isAllCaps) {}
}
