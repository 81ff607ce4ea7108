package vphone;

import com.android.apksig.ApkVerifier;
import com.android.apksig.internal.apk.AndroidBinXmlParser;
import com.googlecode.d2j.dex.Dex2jar;
import com.googlecode.d2j.reader.MultiDexFileReader;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.UUID;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/** `pm install`. Arguments: the APK, the phone's ABIs, its API level. */
final class Installer {
  // Android finds attributes by these ids, whatever their names.
  private static final int NAME = 0x01010003;
  private static final int EXPORTED = 0x01010010;
  private static final int PROCESS = 0x01010011;
  private static final int TARGET_PACKAGE = 0x01010021;
  private static final int EXTRACT_NATIVE_LIBS = 0x010104ea;
  private static final int MIN_SDK_VERSION = 0x0101020c;

  private final List<String> manifest = new ArrayList<>();
  private String packageName;
  private int minApiLevel = 1;

  public static void main(String[] args) throws Exception {
    try (ZipFile zip = new ZipFile(args[0])) {
      new Installer().install(Path.of(args[0]), zip, args[1], Integer.parseInt(args[2]));
    }
    System.out.println("Success");
  }

  private static void require(boolean condition, String failure) {
    if (!condition) {
      System.out.println("Failure [" + failure + "]");
      System.exit(1);
    }
  }

  private void install(Path apk, ZipFile zip, String abis, int apiLevel) throws Exception {
    readManifest(zip);
    require(minApiLevel <= apiLevel, "INSTALL_FAILED_OLDER_SDK: Requires newer sdk version");
    ApkVerifier.Result verified = new ApkVerifier.Builder(apk.toFile()).build().verify();
    require(
        verified.isVerified(),
        "INSTALL_PARSE_FAILED_NO_CERTIFICATES: Failed to collect certificates");
    byte[] signer = verified.getSignerCertificates().get(0).getEncoded();
    Path home = Path.of("/data/app", packageName);
    require(
        !Files.exists(home.resolve("base.apk"))
            || Arrays.equals(signer, Files.readAllBytes(home.resolve("signer"))),
        "INSTALL_FAILED_UPDATE_INCOMPATIBLE: Existing package "
            + packageName
            + " signatures do not match newer version; ignoring!");
    List<? extends ZipEntry> libraries = List.of();
    for (String abi : abis.split(",")) {
      if (libraries.isEmpty()) {
        libraries =
            zip.stream().filter(entry -> entry.getName().startsWith("lib/" + abi + "/")).toList();
      }
    }
    require(
        !libraries.isEmpty() || zip.stream().noneMatch(entry -> entry.getName().startsWith("lib/")),
        "INSTALL_FAILED_NO_MATCHING_ABIS: Failed to extract native libraries, res=-113");

    Path lib = Files.createDirectories(home.resolve("lib"));
    for (ZipEntry entry : libraries) {
      try (InputStream in = zip.getInputStream(entry)) {
        Path library = lib.resolve(Path.of(entry.getName()).getFileName());
        Files.copy(in, library, StandardCopyOption.REPLACE_EXISTING);
        Relocations.unpack(library);
      }
    }
    // The desktop build's JNI library asks for this name.
    Files.deleteIfExists(lib.resolve("libonnxruntime.so.1"));
    Files.createSymbolicLink(lib.resolve("libonnxruntime.so.1"), Path.of("libonnxruntime.so"));
    Files.deleteIfExists(home.resolve("code.jar"));
    byte[] dex = zip.getInputStream(zip.getEntry("classes.dex")).readAllBytes();
    String digest = HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(dex));
    Path converted = Path.of("/data/dalvik-cache", digest + ".jar");
    if (!Files.exists(converted)) {
      Path partial = converted.resolveSibling(UUID.randomUUID() + ".jar");
      Dex2jar.from(MultiDexFileReader.open(dex)).to(partial);
      Files.move(partial, converted, StandardCopyOption.ATOMIC_MOVE);
    }
    Files.copy(converted, home.resolve("code.jar"));
    Files.write(home.resolve("manifest"), manifest);
    Files.write(home.resolve("signer"), signer);
    Files.copy(apk, home.resolve("base.apk"), StandardCopyOption.REPLACE_EXISTING);
  }

  private void readManifest(ZipFile zip) throws Exception {
    byte[] xml = zip.getInputStream(zip.getEntry("AndroidManifest.xml")).readAllBytes();
    AndroidBinXmlParser parser = new AndroidBinXmlParser(ByteBuffer.wrap(xml));
    for (int event; (event = parser.next()) != AndroidBinXmlParser.EVENT_END_DOCUMENT; ) {
      if (event != AndroidBinXmlParser.EVENT_START_ELEMENT) {
        continue;
      }
      String line = parser.getName();
      String process = null;
      boolean isExported = false;
      for (int i = 0; i < parser.getAttributeCount(); i++) {
        int id = parser.getAttributeNameResourceId(i);
        if (id == EXTRACT_NATIVE_LIBS) {
          manifest.add("extractNativeLibs " + parser.getAttributeBooleanValue(i));
        } else if (id == NAME || id == TARGET_PACKAGE) {
          line += " " + parser.getAttributeStringValue(i);
        } else if (id == PROCESS) {
          process = parser.getAttributeStringValue(i);
        } else if (id == EXPORTED) {
          isExported = parser.getAttributeBooleanValue(i);
        } else if (id == MIN_SDK_VERSION) {
          minApiLevel = parser.getAttributeIntValue(i);
        } else if (parser.getAttributeName(i).equals("package")) {
          packageName = parser.getAttributeStringValue(i);
        }
      }
      manifest.add(line);
      if (process != null) {
        manifest.add("process" + process + " " + line);
      }
      if (isExported) {
        manifest.add("exported " + line);
      }
    }
  }
}
