import json
import random
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment

import document_files as files
from reservoir_console.demo_documents import DOCUMENTS, write_documents
from reservoir_imp.convert import limits
from reservoir_imp.convert.formats import SUFFIXES, convert_bytes, convert_file
from reservoir_imp.convert.properties import author_names, best_date

TEXT = "The café's größe is “large” & growing.\n\nA second paragraph names dep_delay."


def paragraphs(converted):
    assert converted.status == "ok", converted.problem
    return converted.text.split("\n\n")


@pytest.mark.parametrize("format", files.FORMATS)
def test_every_format_gives_its_paragraphs_title_author_and_date(tmp_path, format):
    path = files.write_document(tmp_path / f"a.{format}", TEXT, title="Über planes", author="Fleet & crew")

    converted = convert_file(path.rename(tmp_path / f"A.{format.upper()}"))

    assert paragraphs(converted)[-2:] == TEXT.split("\n\n")
    assert (converted.format, converted.title) == (format, "Über planes")
    assert (converted.authors, converted.date) == (("Fleet & crew",), files.DATE)


def test_the_demos_documents_read_back_and_are_written_once(tmp_path):
    folders = write_documents(tmp_path)

    assert folders["fleet"] == tmp_path / "documents" / "fleet"
    for document in DOCUMENTS:
        read = convert_file(tmp_path / "documents" / document.path)
        assert (read.title, read.authors, read.date) == (document.title, (document.author,), document.date)
    (edited := tmp_path / "documents" / DOCUMENTS[0].path).write_text("Edited")
    assert write_documents(tmp_path) == folders
    assert edited.read_text() == "Edited"


def test_word_is_read_with_changes_accepted_and_all_that_surrounds_the_body(tmp_path):
    file = docx.Document()
    file.add_heading("Real title", 0)
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    changed = f"""<w:p {nsdecls("w")} xmlns:mc="urn:mc">
        <w:r><w:t>Se</w:t></w:r><w:r><w:t>ats</w:t><w:tab/></w:r>
        <w:del><w:r><w:delText>fell</w:delText></w:r></w:del><w:ins><w:r><w:t>ro</w:t></w:r></w:ins>
        <w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom><w:r><w:instrText>PAGE</w:instrText></w:r>
        <w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r><w:r><w:t>se</w:t></w:r></w:p>"""
    file.element.body.insert(1, parse_xml(changed))
    for cell, text in zip(file.add_table(1, 2).rows[0].cells, ["seats", "450"], strict=True):
        cell.text = text
    file.sections[0].header.paragraphs[0].text = "Header"
    notes = f"<w:footnotes {nsdecls('w')}><w:footnote><w:p><w:r><w:t>Note</w:t></w:r></w:p></w:footnote></w:footnotes>"
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), file.part.package)
    file.part.relate_to(part, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    file.save(tmp_path / "a.docx")

    converted = convert_file(tmp_path / "a.docx")

    assert paragraphs(converted) == ["Real title", "Seats rose", "Boxed", "seats | 450", "Note", "Header"]
    assert (converted.title, converted.authors, converted.date) == ("Real title", (), None)


def test_slides_are_read_in_the_order_shown_with_groups_and_notes(tmp_path):
    file = pptx.Presentation()
    for title in ("Made first", "Shown first"):
        slide = file.slides.add_slide(file.slide_layouts[1])
        slide.shapes.title.text = title
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Say this"
    order = file.element.sldIdLst
    order.append(order[0])
    file.save(tmp_path / "a.pptx")

    converted = convert_file(tmp_path / "a.pptx")

    assert paragraphs(converted) == ["Shown first", "Grouped", "Say this", "Made first"]
    assert (converted.title, converted.authors, converted.date) == ("Shown first", (), None)


def test_a_workbook_gives_its_visible_sheets_values_and_notes(tmp_path):
    file = openpyxl.Workbook()
    sheet = file.active
    sheet.title = "Delays"
    sheet.append(["EWR", None, 1.1 + 2.2, datetime(2013, 2, 8), True, 0.125, 1234, 0])
    sheet["F1"].number_format, sheet["G1"].number_format = "0.0%", "00000"
    sheet["A1"].comment = Comment("Newark", "Somebody")
    hidden = file.create_sheet("Salaries")
    hidden["A1"], hidden.sheet_state = "secret", "hidden"
    file.save(tmp_path / "a.xlsx")

    converted = convert_file(tmp_path / "a.xlsx")

    assert paragraphs(converted) == ["Delays", "EWR | 3.3 | 2013-02-08 | TRUE | 12.5% | 01234 | 0", "Newark"]
    assert (converted.title, converted.authors) == (None, ())


def test_the_date_is_that_of_the_last_save_by_a_person(tmp_path):
    file = docx.Document(files.write_document(tmp_path / "a.docx", TEXT))
    later = file.core_properties.modified = files.DATE + timedelta(days=9)
    for saver, date in [("Crew scheduling", later), ("", files.DATE)]:
        file.core_properties.last_modified_by = saver
        file.save(tmp_path / "a.docx")
        converted = convert_file(tmp_path / "a.docx")
        assert (converted.authors, converted.date) == (("Fleet planning",), date)


def test_opendocument_leaves_out_what_is_deleted_or_hidden():
    body = """<text:tracked-changes><text:deletion><text:p>fell</text:p></text:deletion></text:tracked-changes>
        <text:p>Seats<text:note><text:note-citation>1</text:note-citation><text:note-body><text:p>Note</text:p>
        </text:note-body></text:note><text:s/>rose<text:span text:style-name="T1">hidden</text:span></text:p>
        <table:table><table:table-row table:number-rows-repeated="1000000"><table:table-cell>
        <office:annotation><dc:creator>Somebody</dc:creator><text:p>Remark</text:p></office:annotation>
        <text:p>a</text:p></table:table-cell><table:table-cell><text:p>b</text:p></table:table-cell>
        </table:table-row></table:table>"""
    styles = '<style:style style:name="T1"><style:text-properties text:display="none"/></style:style>'

    converted = convert_bytes("a.odt", files.opendocument("text", body, styles=styles))

    assert paragraphs(converted) == ["Seats rose", "Note", "a | b", "Remark"]


def test_a_pdfs_lines_become_paragraphs_and_its_headline_the_title():
    page = """BT /F 9 Tf 60 770 Td (Running head) Tj /F 20 Tf 0 -40 Td (Fleet report) Tj /F 10 Tf 12 TL 0 -30 Td
        (The register lists every plane that left New York, with its manu-) Tj T*
        (facturer and the number of seats that is on file with the Federal) Tj T*
        (Aviation Administration, which publishes the list every single year.) Tj T* T*
        (Speeds are missing.) Tj ET"""
    info = "/Title (Microsoft Word - draft.docx) /CreationDate (D:20210304020000+02'00')"

    converted = convert_bytes("a.pdf", files.pdf([page], info))

    *_, body, last = paragraphs(converted)
    assert "its manufacturer and" in body and "Federal Aviation" in body
    assert (last, converted.title, converted.date) == ("Speeds are missing.", "Fleet report", files.DATE)


def test_a_page_is_read_as_a_browser_shows_it():
    page = """<title>A &lt;b&gt; title</title><style>p {}</style><nav>Home</nav><script>run()</script>
        <p>Se<b>ats</b><!-- no --> rose<br>again<p hidden>no<p style="display: none">no
        <table><tr><th>a<td>b<tr><td><p>Laid<p>out</table></body></html><p>Footer"""

    converted = convert_bytes("a.htm", page.encode())

    assert paragraphs(converted) == ["Seats rose\nagain", "a | b", "Laid", "out", "Footer"]
    assert converted.title == "A <b> title"


def test_deeply_nested_pages_are_read_or_refused_but_never_cut_short():
    assert convert_bytes("a.html", b"<div>" * 1500 + b"deep").text == "deep"
    assert convert_bytes("a.html", b"top" + b"<div>" * 9000 + b"deep").status == "too large"


def test_markdown_loses_its_marks_and_survives_loose_front_matter():
    text = "---\r\ntitle: Delays: a study\r\nauthor: Lee, Ann\r\n---\r\n**See** [dep_delay](x.md)\r\n\r\na|b\r\n-|-\r\n"

    converted = convert_bytes("a.md", text.encode("utf-8-sig"))

    assert paragraphs(converted) == ["See dep_delay", "a | b"]
    assert (converted.title, converted.authors) == ("Delays: a study", ("Ann Lee",))


def test_a_notebook_gives_prose_code_and_printed_text_but_no_pictures():
    outputs = [{"text": ["\x1b[31m42\x1b[0m\n"]}, {"data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}}]
    cells = [
        {"cell_type": "markdown", "source": ["# Fog\n", "<!-- never closed"]},
        {"cell_type": "code", "source": "a < b", "outputs": outputs},
    ]

    assert paragraphs(convert_bytes("a.ipynb", json.dumps({"cells": cells}).encode())) == [
        "Fog",
        "a < b",
        "42",
    ]


def test_mail_includes_attachments_and_forwarded_mail_and_names_bad_ones(tmp_path):
    forwarded, message = EmailMessage(), EmailMessage()
    forwarded["Subject"] = "Earlier"
    forwarded.set_content("Grüße", charset="iso-8859-1")
    message["From"], message["Subject"] = '"Müller, Jörg" <j@example.org>', "Größe"
    message.set_content("Once")
    message.add_alternative("<p>Once</p>", subtype="html")
    for path in (
        files.write_corrupt(tmp_path / "bad.docx"),
        files.write_document(tmp_path / "a.pdf", "Inside"),
    ):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    message.add_attachment(forwarded)

    converted = convert_bytes("a.eml", bytes(message))

    assert " / ".join(paragraphs(converted)) == (
        "Größe / Once / Attachment: bad.docx (corrupt) / Attachment: a.pdf / Inside / Earlier / Grüße"
    )
    assert (converted.title, converted.authors, converted.date) == ("Größe", ("Jörg Müller",), None)


def test_mail_with_raw_headers_a_bad_date_and_an_unknown_charset_is_read():
    mail = "From: Jörg <j@example.org>\nDate: soon\nContent-Type: text/plain; charset=x-none\n\nGrüße"

    converted = convert_bytes("a.eml", mail.encode())

    assert (converted.text, converted.authors, converted.date) == ("Grüße", ("Jörg",), None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_in_the_encodings_that_editors_save(encoding):
    assert convert_bytes("a.txt", TEXT.replace("\n", "\r\n").encode(encoding)).text == TEXT


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.html"])
def test_text_is_spelled_as_people_type_it(name):
    text = "The o\ufb03ce\xa0cafe\u0301 has a \x1b[32mtime\xadtable\x1b[0m. " + "It is long. " * 40

    assert convert_bytes(name, text.encode()).text.startswith("The office café has a timetable. It")


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("Lee, Ann; Bo Chen <bo@example.org>; Ann Lee", ("Ann Lee", "Bo Chen")),
        ("Ann Lee, Bo Chen and Cy Diaz", ("Ann Lee", "Bo Chen", "Cy Diaz")),
        ("Research and Development", ("Research and Development",)),
        ("Acme, Inc.", ("Acme, Inc.",)),
        ("CORP\\alee", ("alee",)),
        ("Microsoft Office User; Windows User; python-docx; Administrator; (anonymous); ", ()),
    ],
)
def test_authors_are_clean_names(field, names):
    assert author_names([field]) == names


def test_a_date_is_taken_only_if_it_is_plausible_and_has_one_meaning():
    for text in (
        "2021-03-04",
        "4 March 2021",
        "March 4th, 2021",
        "04.03.2021",
        "Thu, 4 Mar 2021 01:00 +0100",
    ):
        assert best_date([text]) == datetime(2021, 3, 4, tzinfo=UTC)
    assert best_date(["03/04/2021", "1601-01-01T00:00:00Z", "1970-01-01", "9999-12-31", "soon", ""]) is None


def test_files_that_cannot_be_read_get_their_status_and_a_remedy(tmp_path):
    (tmp_path / "old.docx").write_bytes(files.compound_file("WordDocument"))
    (tmp_path / "blank.pdf").write_bytes(files.pdf([""]))
    (tmp_path / "zeros.txt").write_bytes(bytes(100))
    (tmp_path / "none.docx").touch()
    expected = {
        ("scanned", "text recognition"): [
            files.write_scanned(tmp_path / "scan.pdf"),
            files.write_scanned(tmp_path / "stamped.pdf", "Page 1"),
        ],
        ("encrypted", "without a password"): [
            files.write_encrypted(tmp_path / f"locked.{format}") for format in ("pdf", "docx", "xlsx", "ods")
        ],
        ("corrupt", "Save it again"): [
            *(files.write_corrupt(tmp_path / f"cut.{format}") for format in ("pdf", "pptx", "odt", "ipynb")),
            tmp_path / "zeros.txt",
        ],
        ("empty", "The file"): [tmp_path / "blank.pdf", tmp_path / "none.docx"],
        ("unreadable", "97-2003"): [tmp_path / "old.docx"],
        ("unreadable", "No such file"): [tmp_path / "gone.txt"],
    }
    for (status, remedy), paths in expected.items():
        for path in paths:
            converted = convert_file(path)
            assert converted.status == status and remedy in converted.problem, path


@pytest.mark.parametrize("suffix", [".doc", ".xls", ".ppt", ".msg", ".rtf"])
def test_old_formats_are_listed_with_what_to_do(suffix):
    converted = convert_bytes(f"a{suffix}", b"old")

    assert suffix in SUFFIXES
    assert converted.status == "unreadable" and "save it as ." in converted.problem


def test_entities_are_not_expanded(tmp_path):
    (secret := tmp_path / "secret").write_text("leaked")
    entities = f'<!DOCTYPE d [<!ENTITY file SYSTEM "{secret.as_uri()}"><!ENTITY word "expanded">]>'
    content = f"{entities}<d><body><text><p>a &file; &word; b</p></text></body></d>"

    assert convert_bytes("a.odt", files.zipped({"content.xml": content})).text == "a b"


def test_each_limit_refuses_a_file_and_long_text_keeps_its_beginning(tmp_path, monkeypatch):
    for limit in ("CHARACTERS", "UNPACKED_BYTES", "FILE_BYTES"):
        monkeypatch.setattr(limits, limit, 1000)
    (tmp_path / "a.txt").write_bytes(b"x" * 1001)

    long = convert_bytes("a.txt", b"word\n\n" * 500)

    assert (long.status, len(long.text)) == ("too large", 1000)
    assert convert_bytes("a.txt", b"x" * 1000).status == "ok"
    assert "unpacks to" in convert_bytes("a.docx", files.zipped({"a.xml": " " * 9000})).problem
    assert convert_file(tmp_path / "a.txt").status == "too large"


@pytest.mark.parametrize("format", files.FORMATS)
def test_random_damage_gives_text_or_a_problem_and_never_an_error(tmp_path, format):
    print("seed", seed := 11)
    chance = random.Random(seed)
    whole = files.write_document(tmp_path / f"a.{format}", TEXT).read_bytes()
    for _ in range(20):
        at = chance.randrange(len(whole))
        converted = convert_bytes(f"a.{format}", whole[:at] + chance.randbytes(4) + whole[at + 4 :])
        assert (converted.status == "ok") == (converted.problem is None)
        assert (converted.text or converted.problem).encode()
