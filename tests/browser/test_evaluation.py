"""Uploading a file of prompts, and reading what a sweep of it found."""

import csv

from playwright.sync_api import expect

from engine import LIMITS

FILE = "My test\r\n\r\nQuestion;Answer;Reference\r\n<b>Süm?;12;twelve\r\nHalf?;2,5;a half\r\n"


def upload(screen, name, data):
    with screen.page.expect_file_chooser() as dialog:
        screen.page.get_by_role("button", name="Upload").dblclick()
    dialog.value.set_files({"name": name, "mimeType": "text/csv", "buffer": data})
    screen.settle()


def test_a_file_is_part_of_the_work(screen):
    screen.tab("Compare")
    upload(screen, "mine.csv", FILE.encode("utf-16"))
    file, problem = screen.panel("prompt-file"), screen.find(".prompt-file .problem:not(:empty)")
    expect(file).to_contain_text("mine.csv: 2 prompts")
    expect(file).to_contain_text("<b>Süm?")
    expect(screen.labelled("More prompts, one a line")).to_have_count(0)

    upload(screen, "large.txt", b"a\n" * LIMITS.upload_bytes)
    expect(problem).to_have_text("large.txt is over the limit of 1,000,000 bytes.")
    upload(screen, "empty.csv", b"")
    expect(problem).to_have_text("empty.csv holds no prompts.")
    expect(screen.problems).to_have_count(1)

    screen.press("Remove the file")
    expect(file).not_to_contain_text("mine.csv")
    screen.reload()
    screen.press("Undo")
    expect(file).to_contain_text("mine.csv: 2 prompts")
    screen.option("Length, in tokens", "3")
    screen.press("Run the sweep")
    expect(screen.panel("swept")).to_contain_text("for 2 prompts of mine.csv: 20 runs")


def test_a_file_needs_no_prompt_in_the_header_and_a_fault_is_shown_once(screen):
    screen.tab("Compare")
    screen.option("Length, in tokens", "3")
    upload(screen, "mine.csv", b"question,answer\nCity?,Le Mans\n")
    screen.labelled("A text's answer is").select_option(label="its last word")
    screen.press("Run the sweep")
    expect(screen.problems).to_have_count(1)
    expect(screen.problems).to_contain_text("is not one word")

    screen.labelled("A text's answer is").select_option(label="its last line")
    screen.labelled("Prompt").fill("")
    screen.press("Run the sweep")
    expect(screen.panel("swept")).to_contain_text("for 1 prompt of mine.csv")


def test_the_plot_follows_its_choices_and_every_text_can_be_read(screen):
    screen.tab("Compare")
    screen.option("Length, in tokens", "4")
    upload(screen, "mine.csv", FILE.encode())
    screen.press("Run the sweep")
    expect(screen.panel("sweep")).to_contain_text("Seconds for a text")
    screen.press("chrF")
    screen.press("Tokens scored")
    screen.reload()
    expect(screen.button("chrF")).to_have_attribute("aria-pressed", "true")

    def downloaded(button):
        with screen.page.expect_download() as download:
            screen.button(button).click()
        return list(csv.DictReader(download.value.path().open(encoding="utf-8-sig", newline="")))

    assert [(*trace["x"], *trace["y"]) for trace in screen.chart("sweep")] == [
        (float(row["scored_tokens"]), float(row["chrf"]))
        for row in downloaded("Download the summary")
    ]
    assert b"2 prompts of mine.csv" in screen.save_figure("sweep", "SVG")

    screen.page.get_by_text("Read every text").click()
    screen.press("Next prompt")
    reader = screen.panel("sweep-texts")
    expect(reader.locator(".asked")).to_contain_text("Half?Gold answer: 2,5")
    written = [row["text"] for row in downloaded("Download the CSV") if row["prompt"] == "Half?"]
    shown = reader.locator("li p[dir]").all_text_contents()
    assert len(shown) == 10
    assert sorted(text.lstrip("'") for text in shown) == sorted(t.lstrip("'") for t in written)
