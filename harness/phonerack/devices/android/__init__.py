"""Phones, through adb."""
