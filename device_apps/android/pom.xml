<!--
  For work on the runner: `mvn test` compiles it with every warning as an error, checks it against API level 24,
  and runs its Android layer under Robolectric. The APK itself is made by `phonerack build-runner`.
-->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.phonerack</groupId>
  <artifactId>runner</artifactId>
  <version>0</version>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>8</maven.compiler.release>
    <maven.compiler.testRelease>17</maven.compiler.testRelease>
    <litert.jars>${project.build.directory}/litert</litert.jars>
    <robolectric.jars>${project.build.directory}/robolectric</robolectric.jars>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId><version>1.29.0</version>
    </dependency>
    <dependency>
      <groupId>org.jetbrains.kotlin</groupId><artifactId>kotlin-stdlib</artifactId><version>2.2.21</version>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId><artifactId>android-all</artifactId><version>14-robolectric-10818077</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId><artifactId>robolectric</artifactId><version>4.18.1</version>
      <scope>test</scope>
      <exclusions>
        <!-- Maven cannot put an AAR on a class path, so these two are unpacked below. -->
        <exclusion><groupId>androidx.test</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>androidx.test.espresso</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope>
    </dependency>
  </dependencies>

  <profiles>
    <!-- For machines whose own repositories do not serve androidx and LiteRT. -->
    <profile>
      <id>google</id>
      <repositories>
        <repository><id>google</id><url>https://dl.google.com/android/maven2</url></repository>
      </repositories>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <proc>none</proc>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <!-- Not about our code: android-all names annotations that it lacks, and newer JDKs frown on release 8. -->
            <arg>-Xlint:-classfile,-options</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>animal-sniffer-maven-plugin</artifactId>
        <version>1.28</version>
        <configuration>
          <signature>
            <groupId>net.sf.androidscents.signature</groupId><artifactId>android-api-level-24</artifactId>
            <version>7.0_r2</version>
          </signature>
          <annotations><annotation>dev.phonerack.app.NewerApi</annotation></annotations>
          <ignores><ignore>org.tensorflow.lite.*</ignore><ignore>com.google.ai.edge.litert.*</ignore></ignores>
          <!-- By default every class of a dependency is exempt, which would be all of Android. -->
          <excludeDependencies><excludeDependency>org.robolectric:android-all</excludeDependency></excludeDependencies>
        </configuration>
        <executions>
          <execution><phase>process-classes</phase><goals><goal>check</goal></goals></execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <id>litert</id>
            <phase>initialize</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${litert.jars}</outputDirectory>
              <stripVersion>true</stripVersion>
              <artifactItems>
                <item><groupId>com.google.ai.edge.litert</groupId><artifactId>litert</artifactId><version>2.3.0</version><type>aar</type></item>
                <item><groupId>com.google.ai.edge.litert</groupId><artifactId>litert-api</artifactId><version>2.3.0</version><type>aar</type></item>
              </artifactItems>
            </configuration>
          </execution>
          <execution>
            <id>android</id>
            <phase>process-test-classes</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${robolectric.jars}</outputDirectory>
              <artifactItems>
                <item>
                  <groupId>androidx.test</groupId><artifactId>monitor</artifactId><version>1.8.0</version>
                  <type>aar</type><destFileName>monitor.aar</destFileName>
                </item>
                <item>
                  <groupId>androidx.test.espresso</groupId><artifactId>espresso-idling-resource</artifactId>
                  <version>3.7.0</version><type>aar</type><destFileName>idling.aar</destFileName>
                </item>
                <item>
                  <groupId>org.robolectric</groupId><artifactId>android-all-instrumented</artifactId>
                  <version>7.0.0_r1-robolectric-r1-i7</version>
                </item>
                <item>
                  <groupId>org.robolectric</groupId><artifactId>android-all-instrumented</artifactId>
                  <version>14-robolectric-10818077-i7</version>
                </item>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <!-- Maven cannot put an AAR on a class path, so LiteRT's classes lie among ours while those are compiled. -->
          <execution>
            <id>lend</id>
            <phase>process-resources</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <target>
                <unzip src="${litert.jars}/litert.aar" dest="${litert.jars}/runtime"/>
                <unzip src="${litert.jars}/litert-api.aar" dest="${litert.jars}/api"/>
                <unzip dest="${project.build.outputDirectory}">
                  <fileset dir="${litert.jars}" includes="*/classes.jar"/>
                </unzip>
              </target>
            </configuration>
          </execution>
          <execution>
            <id>take-back</id>
            <phase>compile</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <target>
                <delete dir="${project.build.outputDirectory}/org"/>
                <delete dir="${project.build.outputDirectory}/com"/>
              </target>
            </configuration>
          </execution>
          <execution>
            <phase>process-test-classes</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <target>
                <unzip src="${robolectric.jars}/monitor.aar" dest="${robolectric.jars}/monitor"/>
                <unzip src="${robolectric.jars}/idling.aar" dest="${robolectric.jars}/idling"/>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.2</version>
        <configuration>
          <argLine>-XX:TieredStopAtLevel=1 --add-opens java.base/java.io=ALL-UNNAMED --add-opens java.base/jdk.internal.access=ALL-UNNAMED</argLine>
          <additionalClasspathElements>
            <element>${robolectric.jars}/monitor/classes.jar</element>
            <element>${robolectric.jars}/idling/classes.jar</element>
          </additionalClasspathElements>
          <environmentVariables><ORT_DISABLE_TELEMETRY>1</ORT_DISABLE_TELEMETRY></environmentVariables>
          <systemPropertyVariables>
            <robolectric.offline>true</robolectric.offline>
            <robolectric.dependency.dir>${robolectric.jars}</robolectric.dependency.dir>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
