import com.android.apksig.ApkSigner;
import com.android.apksig.KeyConfig;
import java.io.File;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
import java.util.List;

/** Aligns and signs an APK, on the host. Arguments: keystore, password, alias, input, output. */
final class Sign {
  private static final int LARGEST_PAGE_BYTES = 16384;

  private Sign() {}

  public static void main(String[] args) throws Exception {
    char[] password = args[1].toCharArray();
    String alias = args[2];
    KeyStore keys = KeyStore.getInstance(new File(args[0]), password);
    KeyConfig key = new KeyConfig.Jca((PrivateKey) keys.getKey(alias, password));
    List<X509Certificate> chain = List.of((X509Certificate) keys.getCertificate(alias));
    new ApkSigner.Builder(List.of(new ApkSigner.SignerConfig.Builder(alias, key, chain).build()))
        .setInputApk(new File(args[3]))
        .setOutputApk(new File(args[4]))
        .setV1SigningEnabled(false) // API 24 and later verify v2
        .setAlignmentPreserved(false)
        .setLibraryPageAlignmentBytes(LARGEST_PAGE_BYTES)
        .build()
        .sign();
  }
}
