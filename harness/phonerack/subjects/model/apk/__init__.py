"""From an AAR to a signed runner APK, with only a JDK and Maven."""
