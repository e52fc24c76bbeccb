"""The packages of the platform and of popular libraries in Java and Android, also where a build has moved them."""

from __future__ import annotations

import re

from kinsift.kinship.common.names.library import Library, root_among

_PLATFORM = """
    android androidx com.android.internal com.android.tools.r8 com.sun dalvik groovy j$ jakarta java javax jdk kotlin
    kotlinx org.codehaus.groovy org.intellij.lang org.jetbrains.annotations scala sun clojure
"""
_PLATFORM_ROOTS = frozenset(_PLATFORM.split())

_POPULAR = """
    akka antlr ch.qos club.minnced com.alibaba com.amazonaws com.azure com.beust com.codahale com.ctc.wstx
    com.esotericsoftware com.fasterxml com.formdev com.github.benmanes com.github.kwhat com.github.luben
    com.github.sarxos com.google com.ibm.icu com.intellij com.jcraft com.jgoodies com.microsoft.sqlserver com.mongodb
    com.mysql com.neovisionaries com.opencsv com.profesorfalken com.rabbitmq com.simontuffs com.squareup
    com.thoughtworks com.typesafe com.zaxxer dagger freemarker gnu.trove io.dropwizard io.grpc io.micrometer io.netty
    io.opentelemetry io.reactivex io.swagger io.vertx it.unimi.dsi javafx javassist jline joptsimple junit lombok
    net.bytebuddy net.dv8tion net.java net.jpountz net.kyori net.lingala net.sf okhttp3 okio oracle org.antlr
    org.aopalliance org.apache org.aspectj org.bouncycastle org.bridj org.bson org.bstats org.checkerframework
    org.codehaus org.dom4j org.eclipse org.fusesource org.glassfish org.h2 org.hamcrest org.hibernate org.ini4j
    org.java_websocket org.jboss org.jdom org.jdom2 org.jetbrains org.jline org.jnativehook org.joda org.json org.jsoup
    org.jspecify org.junit org.lwjgl org.mariadb org.mockito org.mozilla org.objectweb org.objenesis org.openqa org.osgi
    org.postgresql org.reactivestreams org.reflections org.slf4j org.springframework org.sqlite org.tukaani org.w3c
    org.xerial org.xml org.xmlpull org.yaml oshi picocli reactor redis.clients retrofit2 software.amazon
"""
_POPULAR_ROOTS = frozenset(_POPULAR.split())

_IN_ANDROID = """
    _COROUTINE bolts butterknife coil com.adjust com.airbnb.lottie com.alipay.sdk com.android.billingclient
    com.android.installreferrer com.android.volley com.applovin com.appsflyer com.baidu.location com.baidu.mapapi
    com.bumptech.glide com.bytedance.sdk com.chartboost com.crashlytics com.facebook.ads com.facebook.appevents
    com.facebook.drawee com.facebook.imagepipeline com.facebook.internal com.facebook.login com.facebook.react
    com.facebook.share com.facebook.soloader com.flurry com.getcapacitor com.huawei.hms com.inmobi com.ironsource
    com.jakewharton com.journeyapps com.mbridge com.mopub com.nineoldandroids com.nostra13 com.onesignal com.startapp
    com.tencent.bugly com.tencent.mm.opensdk com.umeng com.unity3d com.vungle io.fabric io.flutter io.realm io.sentry
    io.socket mono.android org.chromium.support_lib_boundary org.greenrobot org.koin rx timber
"""
# Android malware likes to pose as Google's, so there only its real libraries count.
_GOOGLE = """
    ads android.datatransport android.exoplayer2 android.flexbox android.gms android.libraries android.material
    android.play android.ump api auto common crypto.tink errorprone firebase flatbuffers gson i18n j2objc maps mlkit
    protobuf thirdparty zxing
"""
_ANDROID_ROOTS = _POPULAR_ROOTS.union(_IN_ANDROID.split(), (f"com.google.{name}" for name in _GOOGLE.split()))
_ANDROID_ROOTS -= {"com.google"}

_DISTINCTIVE = (
    "bouncycastle bstats gson guava jna jnativehook jsoup kotlin kotlinx okhttp3 okio picocli slf4j snakeyaml"
)
_MOVED_ROOTS = sorted({root for root in _POPULAR_ROOTS if "." in root}.union(_DISTINCTIVE.split()))
_MOVED = re.compile(
    rf"\.(?:shaded|shadow|relocated|repackaged|thirdparty)\.|\.(?=(?:{'|'.join(map(re.escape, _MOVED_ROOTS))})\.)"
)


def library_of(package: str) -> Library | None:
    if root_among(package, _PLATFORM_ROOTS):
        return Library("Java runtime", is_runtime=True)
    return Library(root) if (root := root_among(package, _POPULAR_ROOTS)) else None


def android_library_of(package: str) -> Library | None:
    if root_among(package, _PLATFORM_ROOTS):
        return Library("Android runtime", is_runtime=True)
    return Library(root) if (root := root_among(before_shading(package) or package, _ANDROID_ROOTS)) else None


def before_shading(package: str) -> str | None:
    """ "com.google.gson" for "org.example.shaded.com.google.gson"; None for a package that was not moved."""
    match = None if root_among(package, _POPULAR_ROOTS) else _MOVED.search(f"{package}.")
    return package[match.end() :] if match else None
