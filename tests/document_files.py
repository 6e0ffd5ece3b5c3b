"""Makes a document of each format that the marketplace reads, and files that it cannot read."""

import io
import textwrap
import zipfile
from datetime import UTC, datetime
from html import escape

from reservoir_console.demo_documents import WRITERS, Document

DATE = datetime(2021, 3, 4, tzinfo=UTC)
FORMATS = ["pdf", "docx", "pptx", "xlsx", "odt", "odp", "ods", "html", "md", "eml", "ipynb", "txt"]
ODF_NAMESPACES = 'xmlns:dc="http://purl.org/dc/elements/1.1/" ' + " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in {
        "draw": "drawing",
        **{n: n for n in ("office", "text", "table", "meta", "style")},
    }.items()
)
_ODF_KINDS = {".odt": "text", ".odp": "presentation", ".ods": "spreadsheet"}
_PICTURE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


def write_document(path, text, *, title="A report", author="Fleet planning", date=DATE):
    """Write `text`, whose paragraphs are parted by blank lines, in the format of the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writers = WRITERS | {".pdf": _write_pdf} | dict.fromkeys(_ODF_KINDS, _write_opendocument)
    writers[path.suffix](path, Document(path.name, title, author, date, tuple(text.split("\n\n"))))
    return path


def write_scanned(path, stamp=""):
    """A PDF whose page is a picture."""
    path.write_bytes(pdf([f"{_PICTURE} BT /F 8 Tf 20 20 Td ({stamp}) Tj ET"]))
    return path


def write_encrypted(path):
    """A .pdf, or an OpenDocument or Office file, that asks for a password."""
    if path.suffix == ".pdf":
        lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<01> <01>]"
        path.write_bytes(pdf([""], trailer=lock))
    elif path.suffix in _ODF_KINDS:
        manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
        path.write_bytes(zipped({"META-INF/manifest.xml": manifest, "content.xml": bytes(range(256))}))
    else:
        path.write_bytes(compound_file("EncryptedPackage"))
    return path


def write_corrupt(path):
    """The first third of a PDF, an office file or a notebook."""
    whole = write_document(path, "Never read.").read_bytes()
    path.write_bytes(whole[: len(whole) // 3])
    return path


def compound_file(stream):
    return bytes.fromhex("d0cf11e0a1b11ae1").ljust(1024, b"\0") + stream.encode("utf-16-le").ljust(512, b"\0")


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in parts.items():
            file.writestr(name, content)
    return buffer.getvalue()


def opendocument(kind, body, meta="", styles=""):
    media = f"application/vnd.oasis.opendocument.{kind}"
    return zipped(
        {
            "mimetype": media,
            "content.xml": f"<office:document-content {ODF_NAMESPACES}>"
            f"<office:automatic-styles>{styles}</office:automatic-styles>"
            f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>",
            "meta.xml": f"<office:document-meta {ODF_NAMESPACES}>"
            f"<office:meta>{meta}</office:meta></office:document-meta>",
        }
    )


def pdf(pages, info="", trailer=""):
    """`pages` holds each page's drawing instructions, which may use the font /F."""
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >> >>"
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] /MediaBox [0 0 612 792] /Resources {font} >>",
        f"<< {info} >>",
    ]
    for page in pages:
        objects.append(f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(page)} >>\nstream\n{page}\nendstream")
    body, places = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<< /Size {size} /Root 1 0 R /Info 3 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{places}{end}".encode("ascii")


def _write_pdf(path, document):
    lines = [line for paragraph in document.paragraphs for line in [*textwrap.wrap(paragraph, 90), ""]]
    shown = [f"<{line.encode('cp1252').hex()}> Tj T*" for line in lines]
    pages = [
        f"BT /F 10 Tf 12 TL 60 740 Td {' '.join(shown[at : at + 55])} ET" for at in range(0, len(shown), 55)
    ]
    title, author = (f"<feff{text.encode('utf-16-be').hex()}>" for text in (document.title, document.author))
    path.write_bytes(
        pdf(pages, f"/Title {title} /Author {author} /CreationDate (D:{document.date:%Y%m%d%H%M%S}Z)")
    )


def _write_opendocument(path, document):
    around, each = {
        ".odt": ("{}", "{}"),
        ".odp": ("{}", "<draw:page><draw:frame><draw:text-box>{}</draw:text-box></draw:frame></draw:page>"),
        ".ods": (
            "<table:table>{}</table:table>",
            "<table:table-row><table:table-cell>{}</table:table-cell></table:table-row>",
        ),
    }[path.suffix]
    body = "".join(each.format(f"<text:p>{escape(text)}</text:p>") for text in document.paragraphs)
    meta = (
        f"<dc:title>{escape(document.title)}</dc:title>"
        f"<meta:initial-creator>{escape(document.author)}</meta:initial-creator>"
        f"<meta:creation-date>{document.date.isoformat()}</meta:creation-date>"
    )
    path.write_bytes(opendocument(_ODF_KINDS[path.suffix], around.format(body), meta))
