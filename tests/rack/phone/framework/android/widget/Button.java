package android.widget;

import android.content.Context;
import vphone.AppProcess;

public class Button extends TextView {
  private static boolean wasTapped;

  public Button(Context context) {
    super(context);
  }

  @Override
  public void setOnClickListener(OnClickListener listener) {
    String tap = System.getenv("tap");
    if (!tap.isEmpty() && text.contains(tap) && !wasTapped) {
      wasTapped = true;
      AppProcess.post(() -> listener.onClick(this));
    }
  }
}
