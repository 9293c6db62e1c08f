import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from tests.support import DEMO, SAMPLE, chat, invoke, write_jsonl


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(text)
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def texts(self, path):
        return [" ".join("".join(e.itertext()).split()) for e in self.root.iterfind(f".//{path}")]

    def section(self, name):
        return " ".join(self.texts(f"*[@id='{name}']"))


def run(path, output, *arguments):
    return invoke("report", path, "--output", output, *arguments)


def report(path, *arguments):
    output = path.parent / "pages/report.html"
    result = run(path, output, *arguments)
    assert result.exit_code == 0, result.output
    return Page(output.read_text("utf-8"))


def test_shares_and_histogram_are_those_of_the_rows(converted):
    done = converted(SAMPLE, template="baichuan2", seq_length=32)
    page, positions = report(done.folder), 24 * 33
    lengths = [33 - row["input_ids"].count(0) for row in done.rows]
    trained = sum(label != -100 for row in done.rows for label in row["labels"][1:])
    assert page.texts("dd") == ["24", "24", str(sum(lengths)), str(trained)]
    assert f"{trained / positions:.1%} trained" in page.section("shares")
    assert f"{1 - sum(lengths) / positions:.1%} padding" in page.section("shares")

    titles = [e.get("title") for e in page.root.iterfind(".//div[@class='bin']")]
    bins = [list(map(int, re.findall(r"\d+", title))) for title in titles]
    assert [n for *_, n in bins] == [sum(a <= n <= b for n in lengths) for a, b, _ in bins]
    assert sum(n for *_, n in bins) == 24
    assert page.texts("*[@class='limit']") == ["cut at 33"]
    uncut = converted(SAMPLE, template="baichuan2").samples
    assert f"{sum(len(ids) > 33 for ids, _ in uncut)} samples cut" in page.section("lengths")


def test_the_mix_and_a_masked_sample_of_each_source(converted, tmp_path):
    many = write_jsonl(tmp_path / "many.jsonl", [chat("甲问", "甲答")] * 30)
    few = write_jsonl(tmp_path / "few.jsonl", [chat("乙问", "乙答")] * 10)
    sources = [{"path": str(p), "name": p.stem, "weight": 1} for p in (many, few)]
    page = report(converted(None, recipe={"sources": sources}, template="baichuan2").folder)
    assert page.texts("td[@data-title='Share']") == ["50.0%", "50.0%"]
    assert page.texts("td/small") == ["10 distinct"]
    assert set(page.texts("article//*[@class='run text trained']")) == {"甲答", "乙答"}
    assert set(page.texts("article//*[@class='run text untrained']")) == {"甲问", "乙问"}


def test_each_reason_has_a_few_examples_however_late_it_comes(converted):
    records = [{"conversations": 1}] * 500 + [chat("问", "答")] * 2
    done = converted(records, template="baichuan2", skip_bad=True, dedup=True)
    page = report(done.folder)
    assert "502 read, 1 kept, 501 dropped" in page.section("drops")
    examples = page.texts("ul[@class='examples']/li")
    assert [re.search(r"record (\d+)", text)[1] for text in examples] == ["1", "2", "3", "502"]
    (done.folder / "rejects.jsonl").unlink()
    page = report(done.folder)
    assert "500 malformed" in page.section("drops")
    assert "rejects.jsonl is missing" in page.texts("*[@class='warning']")[0]


def test_users_text_stays_text_and_the_page_needs_nothing_else(converted, tmp_path):
    markup = '</span></p><script>alert(1)</script><img src="x">{{ 7 * 7 }}&amp;'
    records = [chat("\x1b\u202e", markup), chat("a", "b", roles=["<script>", "gpt"])]
    data = write_jsonl(tmp_path / '<img src="y">.jsonl', records)
    folder = converted(data, template="baichuan2", skip_bad=True).folder
    page = report(folder.rename(tmp_path / "<script>"))
    assert not {e.tag for e in page.root.iter()} & {"script", "img", "link", "a", "iframe"}
    assert not re.search(r"url\(|@import", page.texts("style")[0])
    assert page.texts("article//*[@class='run text trained']") == [markup]
    assert page.texts("article//*[@class='run text untrained']") == ["\\x1b\\u202e"]
    assert data.name in page.section("sources")
    assert "<script>" in page.section("drops")


def test_the_page_stays_small_for_long_and_crowded_rows(converted):
    records = [chat("问", "很长的回答。" * 20_000)] + [chat("问", "答")] * 3000
    settings = {"template": "baichuan2", "target": "packed", "pack_slots": 4000}
    page = report(converted(records, seq_length=1 << 17, **settings).folder)
    assert len(page.section("samples")) < 20_000
    assert "characters not shown" in page.section("samples")
    assert "samples not shown" in page.section("samples")


def test_a_large_set_with_no_manifest_is_surveyed(converted):
    folder = converted([chat("问", "答")] * 2500, template="baichuan2", seq_length=31).folder
    (folder / "manifest.json").unlink()
    page, length = (
        report(folder, "--tokenizer", "demo"),
        3 + sum(map(len, DEMO.encode(["问", "答"]))),
    )
    assert page.texts("dd")[:3] == ["2,500", "2,000", f"{2000 * length:,}"]
    assert "2,000 evenly spaced rows" in page.texts("header")[0]
    assert set(page.texts("article//*[@class='run text trained']")) == {"答"}


def test_only_a_page_is_ever_replaced(converted):
    folder = converted(SAMPLE, template="baichuan2").folder
    before = (folder / "manifest.json").read_bytes()
    assert run(folder, folder / "manifest.json").exit_code == 2
    assert (folder / "manifest.json").read_bytes() == before
    assert report(folder).texts("dd") == report(folder).texts("dd")
    (own := folder.parent / "index.html").write_text("<p>mine</p>")
    assert "is no report" in run(folder, own).output
    assert own.read_text() == "<p>mine</p>"
