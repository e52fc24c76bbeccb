# Uses much of the standard library, since Nim compiles only what a program uses.
import algorithm, base64, httpclient, json, md5, net, os, osproc, parseopt, random, sequtils, sets, streams
import strformat, strutils, tables, times, uri
from unicode import runeLen, toUpper

let text = commandLineParams().join(" ") & stdin.readLine()
var counts = initTable[string, int]()
var order = initOrderedTable[string, string]()
for word in text.split(' ').sorted().deduplicate():
  counts[word.toLowerAscii().strip()] = counts.getOrDefault(word) + 1
  order[word] = word.replace("a", "b").toUpper().repeat(2).align(9)
randomize()
echo counts, order, toHashSet(text.splitLines()), rand(9), parseInt(text), parseFloat(text), parseHexStr(text)
echo base64.decode(base64.encode(text)), getMD5(text), toHex(text), parseUri(text), encodeUrl(text), text.runeLen
echo pretty(parseJson(text)), $(%*{"a": text, "b": [1, 2.5]}), fmt"{text:>9} {text.len:04x}", "$1" % text
echo now().format("yyyy-MM-dd"), getTime().toUnix(), epochTime(), formatFloat(cpuTime(), ffDecimal, 2)
echo text.startsWith("a"), text.endsWith("b"), text.find("cd"), text.contains("ef"), text.escape()
for kind, key, value in getopt(): echo kind, key, value
for path in walkDirRec(getHomeDir() / text): echo path.splitFile(), getFileSize(path), fileExists(path)
createDir(getTempDir() / text); copyFile(getAppFilename(), text); moveFile(text, text); removeDir(text)
writeFile(text, readFile(getEnv(text))); setCurrentDir(getCurrentDir()); sleep(1)
echo execCmdEx(text), execProcess(text), newFileStream(text).readAll(), newStringStream(text).readLine()
let socket = newSocket()
socket.connect(text, Port(80)); socket.send(text); echo socket.recvLine(), socket.recv(9); socket.close()
try: echo newHttpClient().getContent(text), newHttpClient().postContent(text, text)
except CatchableError as error: echo error.msg, getStackTrace()
