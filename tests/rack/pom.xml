<!-- What the virtual rack and the tests take from Maven. assets.py runs it with -Dout=FOLDER. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.phonerack</groupId>
  <artifactId>rack-tools</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency><groupId>de.femtopedia.dex2jar</groupId><artifactId>dex-tools</artifactId><version>2.4.38</version></dependency>
    <dependency><groupId>com.android.tools.build</groupId><artifactId>apksig</artifactId><version>8.13.2</version></dependency>
  </dependencies>

  <profiles>
    <!-- Used only when the first try fails. -->
    <profile>
      <id>google</id>
      <repositories>
        <repository><id>google</id><url>https://dl.google.com/android/maven2</url></repository>
      </repositories>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <id>installer</id>
            <phase>validate</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration><outputDirectory>${out}/installer</outputDirectory></configuration>
          </execution>
          <execution>
            <id>jars</id>
            <phase>validate</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${out}</outputDirectory>
              <artifactItems>
                <item><groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId><version>1.29.0</version></item>
                <item><groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId><version>1.29.0</version><classifier>sources</classifier></item>
                <item><groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId><version>1.20.0</version></item>
                <item><groupId>com.google.ai.edge.litert</groupId><artifactId>litert</artifactId><version>2.3.0</version><type>aar</type><destFileName>litert.aar</destFileName></item>
                <item><groupId>com.google.ai.edge.litert</groupId><artifactId>litert-api</artifactId><version>2.3.0</version><type>aar</type><destFileName>litert-api.aar</destFileName></item>
                <item><groupId>com.google.ai.edge.litert</groupId><artifactId>litert-gpu</artifactId><version>2.3.0</version><type>aar</type><destFileName>litert-gpu.aar</destFileName></item>
                <item><groupId>org.tensorflow</groupId><artifactId>tensorflow-lite</artifactId><version>2.16.1</version><type>aar</type><destFileName>tflite.aar</destFileName></item>
                <item><groupId>org.robolectric</groupId><artifactId>android-all</artifactId><version>14-robolectric-10818077</version><destFileName>android-all.jar</destFileName></item>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
