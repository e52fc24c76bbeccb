"""The units of Delphi, Free Pascal and Lazarus, and of the libraries that are popular with both."""

from __future__ import annotations

import re

from kinsift.kinship.common.names.library import Library, Patterns

# From Delphi XE2 on, a stock unit has a scope before its name. A name that begins with a full stop is that of a class
# in a program before Delphi 2010, where few classes name their unit.
_DELPHI_RTL = r"""
    (System|Winapi|Posix|Macapi|Androidapi|iOSapi|Linuxapi|Data|Datasnap|Soap|Xml|Web|REST|Bde|IBX|FireDAC)\.\S+
    System SysInit SysUtils Classes Types TypInfo Variants VarUtils VarCmplx Math StrUtils DateUtils Character Rtti
    Generics\.\S+ IOUtils Diagnostics TimeSpan SyncObjs Contnrs IniFiles Registry ComObj ComServ ActiveX Windows Masks
    MaskUtils HelpIntfs WinHelpViewer WideStrings WideStrUtils AnsiStrings ZLib ScktComp Sockets ObjAuto FMTBcd
    SqlTimSt DB DBCommon DBConsts DBTables DBClient Provider ADODB ADOInt SqlExpr DBXCommon XMLDoc XMLIntf xmldom
    msxmldom HTTPApp RegularExpressions(Core)? ConvUtils
    \.T(Object|(Interfaced|Aggregated|Contained)Object|MultiReadExclusiveWriteSynchronizer|ThreadLocalCounter|Languages)
    \.T(StringBuilder|(MBCS|UTF7|UTF8|Unicode|BigEndianUnicode)?Encoding|(Custom|Invokeable|Publishable)VariantType)
    \.T((Thread|Interface|Object|Component|Class|Ordered|Bucket)?List|Bits|Filer|Reader|Writer|Thread|BasicActionLink)
    \.T((Handle|File|CustomMemory|Memory|String|Resource|CustomZlib|Compression|Decompression)?Stream|StreamAdapter)
    \.T(Registry|Reg(istry)?IniFile|(Custom|Mem)?IniFile|StringHash|SynchroObject|HandleObject|CriticalSection|Mask)
    \.T(Com(Object|ObjectFactory|ServerObject|ClassManager)|TypedComObject|AutoObject|(Custom|Client|Server)WinSocket)
    \.T(Enumerable|Enumerator|List|Dictionary|Queue|Stack|Object(List|Dictionary)|(Equality)?Comparer)<\S+
    \.Exception \.E(Abort|HeapException|OutOfMemory|InOutError|External|AccessViolation|ConvertError|Variant\w*Error)
    \.E(Stream|Filer|FOpen|FCreate|List|StringList|Component|Property|PropertyConvert|Ole|OleSys|Socket|Zlib)Error
    \.E(Registry|IniFile|Mask|HelpSystem|SyncObject)Exception
"""
_VCL = r"""
    Vcl\.\S+ Forms Controls Graphics Menus Dialogs StdCtrls ExtCtrls ComCtrls Buttons Grids Mask ImgList ActnList
    StdActns ExtActns ListActns ActnMan ActnCtrls ActnMenus ActnColorMaps XPStyleActnCtrls ToolWin Printers Clipbrd
    Themes GraphUtil ExtDlgs FileCtrl CheckLst ValEdit Tabs TabNotBk Outline Spin Gauges ColorGrd AppEvnts SvcMgr
    OleCtrls OleCtnrs OleServer AxCtrls SHDocVw MSHTML jpeg GIFImg pngimage XPMan MPlayer DdeMan ShellCtrls DBCtrls
    DBGrids DBActns DBLogDlg DBPWDlg CategoryButtons ButtonGroup DockTabSet Touch\.\S+ Direct2D
    \.T(Printer|SharedImage|(Bitmap|Icon|Metafile)Image|ResourceManager|ChangeLink|ThemeServices|HelpManager|Mouse)
    \.T(DragObject|DockTree|DockZone|(Menu|Control|WinControl)?ActionLink|WinHelpViewer|GlyphList|ButtonGlyph)
    \.E(InvalidGraphic(Operation)?|MenuError|Printer)
"""
_FREE_PASCAL_RTL = r"""
    System ObjPas SysUtils Classes Types TypInfo Math StrUtils DateUtils Variants VarUtils Character Rtti FGL FmtBCD
    Generics\.\w+ System\.\w+ ComObj ComServ
"""
_FCL = r"""
    ascii85 avl_tree base64 blowfish bufstream bzip2stream cachecls contnrs csv(dataset|document|readwrite) custapp
    cust(cgi|fcgi|httpapp|web) daemonapp eventlog fileinfo gettext idea inicol inifiles iostream libtar maskutils
    nullstream pipes pooledmm process(unicode)? regexpr? registry resolve rtfpars rttiutils servicemanager simpleipc
    singleinstance ssockets sslbase (open)?sslsockets gnutlssockets streamcoll streamex syncobjs zipper zstream
    db dbcoll dbf(_\w+)? bufdataset(_parser)? memds sdfdata sqldb(lib)? sqlscript sqltypes sqlite3?(conn|ds|db)
    customsqliteds (ib|pq|oracle)connection (mssql|odbc|mysql\d+)conn xmldatapacketreader
    dom(_html)? dtdmodel sax(_html|_xml)? xml(cfg|conf|read|reader|reg|streaming|textreader|utils|write) xpath htmwrite
    fasthtmlparser json(conf|ini|parser|reader|scanner) httpdefs httproute chm(reader|writer|types|sitemap|fiftimain)
    fp(canvas|colhash|ditherer|expr\w+|http\w*|image|img\w+|json\w*|jwt|mimetypes|oauth2|observer|openssl|pdf|pixlcanv)
    fp(quantizer|template|tiffcmn|timer|ttf\w*|parsettf|web\w*)
    fp(read|write)(bmp|gif|jpeg|pcx|png|pnm|psd|tga|tiff|xpm|xwd)
    ellipses extinterpolation ftfont freetype pngcomn pasjpeg g(deque|hashmap|hashset|map|queue|set|stack|vector)
    (accelerators|bitmap|group|groupcursor|groupicon|stringtable|version)?resource resourcetree versiontypes strtable
    res(datastream|factory|merger|reader|writer) (coff|elf|macho|external|winpeimage)(reader|writer)
"""
_LCL = r"""
    lcl\w+ (win32|wince|gtk[23]?|qt|cocoa|carbon|customdrawn|unity)?ws(lclclasses|lazdeviceapis|private|ctrls)
    (win32|wince|gtk[23]?|qt|cocoa|carbon|customdrawn)(ws\w+|int|themes|def|proc|objects|private|widgets|caret|globals)
    ws(buttons|calendar|checklst|controls|designer|dialogs|extdlgs|forms|grids|imglist|menus|pairsplitter|spin|toolwin)
    ws(com|ext|shell|std)ctrls gtk[23]?(fontcache|msgqueue|cellrenderer|listviewtreemodel|boxes) customdrawn\w+
    qt(systemtrayicon|x11dummywidget) laz2?[_.]\w+ laz(utf|logger|freetype|help|file)\w*
    laz(canvas|classes|collections|configstorage|deviceapis|dialogs|linkedlist|listclasses|methodlist|regions|unicode)
    actnlist anchordock\w+ arrow asyncprocess avglvltree buttonpanel buttons cairo(canvas|printer) calcform calendar
    calendarpopup checklst clipbrd colorbox comboex comctrls controls cupslcl customtimer (db)?datetimepicker dbactns
    db(ext)?ctrls dbgrids dblogdlg dialogs dialogres dividerbevel
    dyn(amicarray|hasharray|queue) easylazfreetype editbtn extctrls
    extdlgs extended(notebook|strings|tabcontrols) filectrl fileutil (find|replace)dlgunit forms graphics graphtype
    grids groupededit helpintfs imagelistcache imglist integerlist interfacebase intfgraphics lookupstringlist
    (ini|json|xml)propstorage propertystorage (list|listview|tree)filteredit lresources maps maskedit masks menus
    mtprocs objectlists openglcontext osprinters pairsplitter popupnotifier postscript(canvas|printer|unicode) printers
    printersdlgs rtti(ctrls|grids) shellctrls spin(ex)? stdactns stdctrls stringhashlist textstrings themes timepopup
    toolwin translations tt(file|interp|kern|profile|raster|types) utf8process valedit frame(pagesetup|printerselector)
    udlg(pagesetup|printersetup|printersjobs|propertiesprinter|selectprinter)
"""
_THIRD_PARTIES = {
    Library("Indy"): r"(?-i:Id[A-Z]\w+|\.[TE]Id[A-Z]\w+)",
    Library("JEDI"): r"(?-i:J(cl|v|wa)[A-Z]\w+|\.[TE]J(cl|v)[A-Z]\w+)",
    Library("ICS"): r"Overbyte\w+ WSocket HttpProt SmtpProt FtpCli",
    Library("Synapse"): r"blcksock syna(ser|crypt) ssl_openssl\w* (http|smtp|ftp|pop3|imap|dns)send mime(mess|part)",
    Library("SynEdit"): r"(Laz)?Syn(Edit|Highlighter|Gutter|Plugin|Completion|Export|Text|Memo|RegExpr|Beautifier)\w*",
    Library("mORMot"): r"mORMot\S* Syn(Commons|Crypto|CrtSock|Log|LZ|Zip|Table)",
    Library("Pascal Script"): r"(?-i:uPS[A-Z]\w*)",
    Library("DCPcrypt"): r"DCP(crypt2?|blockciphers|base64|rijndael|blowfish|twofish|des|rc[2456]|md[45]|sha\d+)",
    Library("DevExpress"): r"(?-i:[cd]x[A-Z]\w+)",
    Library("TMS"): r"(?-i:Adv[A-Z]\w+)",
    Library("FastReport"): r"(?-i:frx[A-Z]\w+)",
    Library("Raize"): r"(?-i:Rz[A-Z]\w+)",
    Library("Tnt Unicode"): r"(?-i:Tnt[A-Z]\w+)",
    Library("ZeosLib"): r"(?-i:Z(Dbc|Plain|Abstract)[A-Z]\w+)",
    Library("madExcept"): r"(?-i:mad[A-Z]\w+)",
    Library("Virtual Treeview"): r"VirtualTrees\S*",
    Library("Graphics32"): r"GR32\w*",
    Library("BGRABitmap"): r"BGRA\w+",
    Library("Abbrevia"): r"(?-i:Ab[A-Z]\w+)",
    Library("KOL"): r"KOL",
    Library("SuperObject"): r"X?SuperObject",
    Library("Skia"): r"Skia(\.\S+)?",
    Library("TeeChart"): r"VclTee\.\S+ (?-i:Tee[A-Z]\w+) TeEngine TeCanvas",
    Library("TAChart"): r"TA(Chart|Custom|Draw)\w+ TA(Graph|Legend|Sources|Styles|TextElements|Tools|Types|\w*Series)",
    Library("TurboPower IPro"): r"Ip(Html\w*|Anim|FileBroker|Msg|Strms|Utils)",
}

_OF_DELPHI = {
    Library("Delphi runtime", is_runtime=True): _DELPHI_RTL,
    Library("Delphi VCL", is_runtime=True): _VCL,
    Library("Delphi FireMonkey", is_runtime=True): r"FMX\.\S+",
}
_OF_FREE_PASCAL = {
    Library("Free Pascal runtime", is_runtime=True): _FREE_PASCAL_RTL + _FCL,
    Library("Lazarus LCL", is_runtime=True): _LCL,
}
delphi_library_of = Patterns(_OF_DELPHI | _THIRD_PARTIES, re.IGNORECASE)
free_pascal_library_of = Patterns(_OF_FREE_PASCAL | _THIRD_PARTIES, re.IGNORECASE)
