//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_sandbox::{Folder, Server, free_port, tool};

use crate::{eventually, http};

pub const ESCAPE: char = '\u{e00c}';
const ENTER: char = '\u{e007}';
const TAB: char = '\u{e004}';

/// The words of headings, labels and buttons that are broken over two lines, and how far the page is wider than its window.
const MISFITS: &str = "(() => {
    const texts = [...document.querySelectorAll('h1, h2, h3, thead th, .label, button, .badge')].flatMap(e => [...e.childNodes]);
    const broken = texts.filter(node => node instanceof Text).flatMap(node => [...node.data.matchAll(/\\p{L}+/gu)].filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }));
    const page = document.documentElement;
    return [...broken.map(String), ...page.scrollWidth > page.clientWidth ? [page.scrollWidth - page.clientWidth] : []];
})()";

pub struct Browser {
    client: reqwest::Client,
    session: String,
    _driver: Server,
    _folder: Folder,
}

async fn post(client: &reqwest::Client, url: &str, body: Value) -> Result<Value> {
    let reply = client.post(url).body(body.to_string()).send().await?;
    let is_success = reply.status().is_success();
    let mut reply = serde_json::from_slice::<Value>(&reply.bytes().await?)?;
    ensure!(is_success, "the browser says: {}", reply["value"]["message"]);
    Ok(reply["value"].take())
}

impl Browser {
    pub async fn start() -> Result<Self> {
        let (mut command, folder, port, client) =
            (Command::new(tool("chromedriver")?), Folder::new()?, free_port()?, http()?);
        command.arg(format!("--port={port}")).env("TMPDIR", folder.path()).env("HOME", folder.path());
        let driver = Server::start(command, folder.path().join("driver.log"))?;
        // Over a pipe, the browser ends with its driver. It resolves no name, so it reaches nothing but loopback.
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
            "--window-size=1360,940",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wishes = json!({"acceptInsecureCerts": true, "goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let started =
            eventually(async || post(&client, &url, json!({"capabilities": {"alwaysMatch": wishes}})).await).await?;
        Ok(Self { client, session: format!("{url}/{}", text(&started["sessionId"])), _driver: driver, _folder: folder })
    }

    /// It shows the list of the gateway at that port.
    pub async fn signed_in(port: u16, token: &str) -> Result<Self> {
        let browser = Self::start().await?;
        eventually(async || browser.open(&format!("http://127.0.0.1:{port}/#token={token}")).await).await?;
        browser.shows("#connection[data-state=live]", &[]).await?;
        Ok(browser)
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        post(&self.client, &format!("{}/{path}", self.session), body).await
    }

    /// A browser that is only killed leaves its files behind.
    pub async fn close(self) -> Result<()> {
        self.client.delete(&self.session).send().await?;
        Ok(())
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        self.call("url", json!({"url": url})).await?;
        Ok(())
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until an element that `selector` picks shows each of the texts.
    pub async fn shows(&self, selector: &str, texts: &[&str]) -> Result<()> {
        let shown = format!(
            "[...document.querySelectorAll({})].filter(e => e.checkVisibility()).map(e => e.innerText)",
            json!(selector)
        );
        eventually(async || {
            let found = self.evaluate(&shown).await?;
            let has_all = |element: &Value| texts.iter().all(|wanted| text(element).contains(wanted));
            ensure!(
                trueup_core::kubernetes::object::items(&found).iter().any(has_all),
                "{selector} should show {texts:?}: {found}"
            );
            Ok(())
        })
        .await
    }

    /// Goes to a view of the page.
    pub async fn go(&self, route: &str) -> Result<()> {
        self.evaluate(&format!("location.hash = {}", json!(route))).await.map(drop)
    }

    /// Waits until an expression has this value.
    pub async fn finds(&self, expression: &str, wanted: impl Into<Value>) -> Result<()> {
        let wanted = wanted.into();
        eventually(async || {
            let found = self.evaluate(expression).await?;
            ensure!(found == wanted, "{found} should be {wanted}, as the value of {expression:.200}");
            Ok(())
        })
        .await
    }

    /// Waits until the element can be seen without scrolling, and nothing covers it.
    pub async fn has_in_view(&self, selector: &str) -> Result<()> {
        let is_hit = "(e => e.contains(document.elementFromPoint(e.getBoundingClientRect().x + 5, e.getBoundingClientRect().y + 5)))";
        self.finds(&format!("{is_hit}(document.querySelector({}))", json!(selector)), true).await
    }

    pub async fn fits(&self) -> Result<()> {
        self.finds(MISFITS, json!([])).await
    }

    pub async fn resize(&self, width: u32, height: u32) -> Result<()> {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}))
            .await
            .map(drop)
    }

    pub async fn press(&self, key: char) -> Result<()> {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.call("actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]})).await.map(drop)
    }

    /// Presses Tab until the element has the focus, and then Enter.
    pub async fn enter(&self, selector: &str) -> Result<()> {
        self.shows(selector, &[]).await?;
        for _ in 0..200 {
            if self.evaluate(&format!("document.activeElement.matches({})", json!(selector))).await? == true {
                return self.press(ENTER).await;
            }
            self.press(TAB).await?;
        }
        anyhow::bail!("Tab does not reach {selector}")
    }

    pub async fn click(&self, selector: &str) -> Result<()> {
        self.act(selector, "click", "").await
    }

    /// Waits until the element is there and takes the action, which is `click`, or `value` to type.
    pub async fn act(&self, selector: &str, action: &str, keys: &str) -> Result<()> {
        eventually(async || {
            let found = self.call("element", json!({"using": "css selector", "value": selector})).await?;
            let id = found.as_object().and_then(|found| found.values().next()).context("it has no id")?;
            self.call(&format!("element/{}/{action}", text(id)), json!({"text": keys})).await?;
            Ok(())
        })
        .await
    }

    /// The errors in the console since the last call.
    pub async fn errors(&self) -> Result<Value> {
        self.call("se/log", json!({"type": "browser"})).await
    }

    /// Saves the page in both colour schemes, if `SCREENSHOTS` names a folder.
    pub async fn screenshots(&self, name: &str) -> Result<()> {
        let Ok(folder) = std::env::var("SCREENSHOTS") else { return Ok(()) };
        for scheme in ["dark", "light"] {
            let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.call("goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": media})).await?;
            self.evaluate(
                "document.getAnimations().filter(a => a.effect.getTiming().iterations < 9).forEach(a => a.finish())",
            )
            .await?;
            let shot = self.call("goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}})).await?;
            std::fs::write(format!("{folder}/{name}-{scheme}.png"), STANDARD.decode(text(&shot["data"]))?)?;
        }
        Ok(())
    }
}
