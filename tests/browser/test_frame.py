"""Scrolling the page: in a window, and in a frame that its host sizes, as on a Space."""

from playwright.sync_api import expect

# The host's half of iframe-resizer's protocol. Gradio brings the other half.
HOST = """<!doctype html><body style="margin: 0"><div style="height: 50px">A Space</div>
<iframe src="/" scrolling="no" style="display: block; border: 0; width: 100%; height: 500px">
</iframe><script>
const frame = document.querySelector("iframe");
const send = (text) => frame.contentWindow.postMessage(`[iFrameSizer]${text}`, "*");
const describe = () => send("pageInfo:" + JSON.stringify(
  { scrollTop: scrollY, clientHeight: innerHeight, offsetTop: frame.offsetTop }));
frame.onload = () => send("frame:8:false:false:32:true:true:null:bodyOffset:null:null:0");
addEventListener("message", ({ data }) => {
  const [, height, , kind] = String(data).split(":");
  if (kind === "pageInfo") { describe(); onresize = onscroll = describe; }
  else if (Number(height)) frame.style.height = `${height}px`;
});
</script>"""


def assert_the_samplers_stick(page, inside):
    page.mouse.move(10, 300)
    page.mouse.wheel(0, 400)
    expect(inside.locator('[data-panel="strip"]').first).not_to_be_in_viewport()
    expect(inside.get_by_label("Temperature value", exact=True).first).to_be_in_viewport()
    page.mouse.wheel(0, 5000)
    expect(inside.locator("footer")).to_be_in_viewport()


def test_the_samplers_stay_in_view_in_a_window(visit, site):
    page = visit(site.url, 1280, 600).page
    assert_the_samplers_stick(page, page)


def test_the_samplers_stay_in_view_in_a_spaces_frame(browser, site):
    page = browser.new_page(viewport={"width": 1280, "height": 600})
    page.route("**/host", lambda route: route.fulfill(body=HOST, content_type="text/html"))
    page.goto(f"{site.url}/host")
    frame, inside = page.locator("iframe"), page.frame_locator("iframe")
    expect(inside.locator(".plot > *").first).to_be_attached()
    expect(frame).to_have_css("height", "550px")
    assert_the_samplers_stick(page, inside)
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(frame).to_have_css("height", "670px")
    page.close()
