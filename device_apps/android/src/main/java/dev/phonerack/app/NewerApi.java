package dev.phonerack.app;

import java.lang.annotation.ElementType;
import java.lang.annotation.Target;

/** Exempts a class from the build's API level 24 check. Its callers must test SDK_INT. */
@Target(ElementType.TYPE)
@interface NewerApi {}
