"""The outermost namespaces and classes of C++ libraries. A template's name ends in "<>"."""

from __future__ import annotations

from kinsift.kinship.common.names.library import Library, Patterns

# Visual Studio's wizard names the authors' classes like CMFCApplication1Dlg.
_MFC = r"""
    CMFC(?!Application|Library|\w*(App|Dlg|Doc)$)\w+ COle\w+ CDao\w+ _?AFX_\w+ _Afx\w+ CMap\w+To\w+ C\w*PropExchange
    C(Animation|D2D|DHtml|SmartDocking|TasksPane|VSListBox|XMLParser|Gopher|MDI|RichEdit|DocObject)\w*
    CEnum(Array|ConnPoints|Connections|FormatEtc|OleVerb|Unknown) CHandleMap CTemp(Wnd|DC|GdiObject|Menu|ImageList)
    C(Array|List|Map|TypedPtrArray|TypedPtrList|TypedPtrMap)<>
    CAfxStringMgr CAnimateCtrl CArchiveException CArchiveStream CAsyncMonikerFile CAsyncSocket CAutoHideDockSite
    CBaseKeyFrame CBasePane CBaseTabbedPane CBitmap CBlobProperty CBrowserControlSite CBrush CButton CByteArray
    CCellObj CCheckListBox CChevronOwnerDrawMenu CClientDC CCmdTarget CCmdUI CColorDialog CComboBox CComboBoxEx
    CCommandLineInfo CCommandManager CCommonDialog CConnectionPoint CContextMenuManager CControlBar CControlFrameWnd
    CControlRectTracker CControlSiteFactoryMgr CCriticalSection CCtrlView CDBException CDBVariant CDC CDCRenderTarget
    CDWordArray CDataRecoveryHandler CDataSourceControl CDatabase CDateTimeCtrl CDialog CDialogBar CDialogEx
    CDialogImpl CDocItem CDocManager CDocTemplate CDockBar CDockContext CDockSite CDockState CDockablePane
    CDockablePaneAdapter CDockingManager CDockingPanesRow CDocument CDragListBox CDrawingManager CDummyDockablePane
    CDynLinkLibrary CEdit CEditView CEvent CException CFile CFileDialog CFileException CFileFind CFindReplaceDialog
    CFolderPickerDialog CFont CFontDialog CFormView CFrameImpl CFrameWnd CFrameWndEx CFtpConnection CFtpFileFind
    CFullScreenImpl CFullScreenToolbar CGdiObject CGestureConfig CGlobalUtils CHeaderCtrl CHelpComboBoxButton
    CHotKeyCtrl CHtmlControlSite CHtmlEditCtrl CHtmlEditView CHtmlView CHttpConnection CHttpFile CHwndRenderTarget
    CIPAddressCtrl CImageList CInnerUnknown CInternetConnection CInternetException CInternetFile CInternetSession
    CInvalidArgException CKeyFrame CKeyboardManager CListBox CListCtrl CListView CLongBinary CMemDC CMemFile
    CMemoryException CMenu CMenuHash CMenuTearOffManager CMetaFileDC CMiniDockFrameWnd CMiniFrameWnd CMirrorFile
    CMonikerFile CMonthCalCtrl CMouseManager CMultiDocTemplate CMultiPageDHtmlDialog CMultiPaneFrameWnd CMutex
    CNewTypeDlg CNoTrackObject CNotSupportedException CObArray CObList CObject COccManager CPageSetupDialog CPaintDC
    CPalette CPane CPaneContainer CPaneContainerManager CPaneDialog CPaneDivider CPaneFrameWnd CPaneTrackingWnd
    CParkingWnd CPen CPngImage CPreviewDC CPreviewView CPreviewViewEx CPrintDialog CPrintDialogEx CPrintingDialog
    CProgressCtrl CPropertyPage CPropertySheet CPtrArray CPtrList CReBar CReBarCtrl CRecentDockSiteInfo CRecentFileList
    CRecentPaneContainerInfo CRecordset CRectTracker CReflectorWnd CRenderTarget CResourceException CRgn
    CRibbonCategoryScroll CRibbonUndoLabel CScreenWnd CScrollBar CScrollView CSemaphore CSessionMapPtrToPtr
    CSettingsStore CSharedFile CShellManager CSimpleException CSingleDocTemplate CSliderCtrl CSocket CSocketFile
    CSocketWnd CSpinButtonCtrl CSplitButton CSplitterWnd CSplitterWndEx CStatic CStatusBar CStatusBarCtrl CStatusCmdUI
    CStdioFile CStreamOnCString CStringArray CStringList CSyncObject CTabCtrl CTabView CTabbedPane CTagManager
    CTaskDialog CTestCmdUI CThreadData CToolBar CToolBarCtrl CToolCmdUI CToolTipCtrl CTooltipManager CTreeCtrl
    CTreeView CTypeLibCacheMap CUIntArray CUserException CUserTool CUserToolsManager CView CWinApp CWinAppEx CWinThread
    CWindowDC CWindowlessDC CWnd CWordArray
"""
_TEMPLATES_TOO = "(<>)?"

library_of = Patterns(
    {
        Library("C++ runtime", is_runtime=True): rf"""
            (std|stdext|__gnu_cxx|__gnu_norm|__cxxabiv1|Concurrency|type_info|_com_error){_TEMPLATES_TOO}
            (DNameNode|charNode|pcharNode|pDNameNode|DNameStatusNode|pairNode)
        """,
        Library("MFC"): _MFC,
        Library("ATL"): rf"(ATL|WTL|Gdiplus){_TEMPLATES_TOO}",
        Library("Boost"): rf"(boost|asio){_TEMPLATES_TOO}",
        Library("Qt"): rf"Q(t?[A-Z]\w+){_TEMPLATES_TOO}",
        Library("Crypto++"): rf"CryptoPP{_TEMPLATES_TOO}",
        Library("wxWidgets"): rf"wx[A-Z]\w+{_TEMPLATES_TOO}",
        Library("POCO"): rf"Poco{_TEMPLATES_TOO}",
    }
)
