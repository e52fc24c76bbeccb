"""The top-level names of Python's standard library, of the tools that freeze apps, and of popular packages."""

from __future__ import annotations

import sys

from kinsift.kinship.common.names.library import Library

# Listed so that the answer does not depend on the version that runs kinsift.
_IN_SOME_VERSIONS = """
    _bootlocale _collections_abc _colorize _dummy_thread _opcode_metadata _ast_unparse _py_warnings _pydatetime _pylong
    _pyrepl _android_support _apple_support _ios_support aifc annotationlib asynchat asyncore audioop binhex cgi cgitb
    chunk compression crypt distutils dummy_threading formatter imghdr imp lib2to3 macpath macurl2path mailcap msilib
    nis nntplib ossaudiodev parser pipes smtpd sndhdr spwd sunau symbol telnetlib test tomllib uu xdrlib
"""
_FREEZERS = "BUILD_CONSTANTS PyInstaller __startup__ _bootstrap sitecustomize usercustomize zipextimporter"
_RUNTIME = sys.stdlib_module_names.union(_IN_SOME_VERSIONS.split(), _FREEZERS.split())
_RUNTIME_PREFIXES = ("pyiboot", "pyimod", "pyi_", "_pyi", "_sysconfigdata", "pyarmor_runtime", "pytransform")

_POPULAR = """
    Crypto Cryptodome Cython IPython OpenGL OpenSSL PIL PyPDF2 PyQt4 PyQt5 PyQt6 PySide2 PySide6 PySimpleGUI Xlib
    _distutils_hack _pytest _yaml absl adodbapi aiodns aiofiles aiogram aiohappyeyeballs aiohttp aiosignal aiosqlite
    alembic altgraph annotated_types anyio appdirs apscheduler argon2 arrow asgiref asn1crypto astroid asttokens
    async_timeout attr attrs azure babel backports bcrypt bidict bleach blinker boto3 botocore bottle brotli
    browser_cookie3 bs4 bson cachetools certifi cffi chardet charset_normalizer cheroot cherrypy click cloudpickle
    cloudscraper clr clr_loader colorama colorlog commctrl comtypes contourpy cpuinfo cryptography cssselect
    customtkinter cv2 cycler darkdetect dateutil decorator defusedxml deprecated dill discord discord_webhook disnake
    distlib distro django dns docopt docutils docx dotenv dropbox ecdsa eel engineio et_xmlfile eventlet exceptiongroup
    executing fake_useragent fastapi filelock fitz flask fontTools frozenlist fsspec future gevent gi git gitdb google
    googleapiclient GPUtil greenlet grpc gtts h11 h2 h5py hpack html5lib httpcore httplib2 httpx humanize hyperframe
    idna imageio impacket importlib_metadata importlib_resources invoke isodate itsdangerous jaraco jedi jeepney jinja2
    jmespath joblib jsonschema jwt keras keyboard keyring kivy kiwisolver ldap3 llvmlite loguru lxml lz4 mako markdown
    markdown_it markupsafe matplotlib mdurl more_itertools mouse mouseinfo mpl_toolkits mpmath msal msgpack mss
    multidict mysql nacl netaddr networkx nextcord nltk ntsecuritycon numba numpy oauthlib olefile openpyxl ordered_set
    orjson outcome packaging pandas paramiko parso past pathspec pefile pexpect pip pkg_resources platformdirs playsound
    playwright plotly pluggy ply plyer prettytable prompt_toolkit propcache psutil psycopg2 ptyprocess py py7zr pyaes
    pyarrow pyasn1 pyasn1_modules pyaudio pyautogui pycparser pydantic pydantic_core pydub pyfiglet pygame pygetwindow
    pygments pymongo pymsgbox pymysql pynput pyparsing pyperclip pypdf pyreadline pyreadline3 pyrect pyrogram pyscreeze
    pystray pystyle pytest pythoncom pythonnet pyttsx3 pytweening pytz pywin pywintypes pyzipper qrcode qtpy redis
    referencing regex reportlab requests requests_oauthlib requests_toolbelt rich rpds rsa ruamel s3transfer scapy
    schedule scipy screeninfo seaborn secretstorage selenium serial setuptools shiboken2 shiboken6 simplejson six
    skimage sklearn smmap sniffio socketio socks sortedcontainers sounddevice soundfile soupsieve speech_recognition
    sqlalchemy sqlparse starlette sympy tabulate telebot telegram telethon tenacity tensorflow termcolor threadpoolctl
    toml tomli tomlkit toolz torch tornado tqdm traitlets transformers trio trio_websocket twisted typeguard typer
    typing_extensions typing_inspection tzdata tzlocal ujson unidecode urllib3 uvicorn watchdog wcwidth
    webencodings websocket websockets webview werkzeug wget wheel win32 win32com win32con win32ctypes win32evtlogutil
    win32serviceutil win32timezone win32traceutil winerror winshell wmi wrapt wsproto wx xlrd xlsxwriter xmltodict yaml
    webdriver_manager yarl zipp zmq zope zstandard
"""
_POPULAR_NAMES = frozenset(_POPULAR.split())


def library_of(module: str) -> Library | None:
    top_level = module.partition(".")[0]
    if top_level in _RUNTIME or top_level.startswith(_RUNTIME_PREFIXES):
        return Library("Python runtime", is_runtime=True)
    return Library(top_level) if top_level in _POPULAR_NAMES else None
