"""The packages of popular Java libraries, also where a build has moved them under the app's own."""

from __future__ import annotations

import re

from kinsift.programs.bytecode.names import within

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
POPULAR = frozenset(_POPULAR.split())

_DISTINCTIVE = (
    "bouncycastle bstats gson guava jna jnativehook jsoup kotlin kotlinx okhttp3 okio picocli slf4j snakeyaml"
)
_MOVED_ROOTS = sorted({root for root in POPULAR if "." in root}.union(_DISTINCTIVE.split()))
_MOVED = re.compile(
    rf"\.(?:shaded|shadow|relocated|repackaged|thirdparty)\.|\.(?=(?:{'|'.join(map(re.escape, _MOVED_ROOTS))})\.)"
)


def before_shading(package: str) -> str | None:
    """ "com.google.gson" for "org.example.shaded.com.google.gson"; None for a package that was not moved."""
    match = None if within(package, POPULAR) else _MOVED.search(f"{package}.")
    return package[match.end() :] if match else None
