// Everything that the page says, in English and Chinese.

const WORDS = {
  otherLanguage: ["中文", "English"],
  welcome: ["Say something", "说点什么吧"],
  conversation: ["Conversation", "对话"],
  user: ["You", "你"],
  assistant: ["Assistant", "助手"],
  interrupted: ["interrupted", "已打断"],
  busy: ["Working on it", "正在处理"],
  hangUp: ["Hang up", "挂断"],
  type: ["Or type a message", "也可以打字"],
  send: ["Send", "发送"],

  mode: ["Mode", "模式"],
  duplex: ["Duplex", "全双工"],
  vad: ["Turn by turn", "自动轮流"],
  manual: ["Push to talk", "按键说话"],
  duplexHint: [
    "Talk as you would on the phone, and cut in whenever you like.",
    "像打电话一样聊，随时可以插话。",
  ],
  vadHint: ["Speak, then pause, and the answer follows.", "说完停顿一下，就会得到回答。"],
  manualHint: [
    "Hold the button while you speak, or tap it before and after.",
    "按住按钮说话，或在开始和结束时各点一下。",
  ],

  idle: ["Start talking", "开始对话"],
  connecting: ["Connecting…", "正在连接…"],
  live: ["Listening. Press to hang up", "正在聆听，点按挂断"],
  ready: ["Press to speak", "点按或按住说话"],
  recording: ["Release or press to send", "松开或再点一下发送"],

  transcript: ["transcript", "识别"],
  reply: ["first audio", "首段语音"],
  playback: ["playback", "播放"],

  noToken: ["This page needs a link", "需要访问链接"],
  expired: ["This link has expired", "链接已过期"],
  token: ["This link is no longer valid", "链接已失效"],
  lockedServe: ["The gateway prints one when it starts:", "网关启动时会打印链接："],
  lockedToken: [
    "If it is already running, make a token and add it to this address after #token=",
    "如果网关已在运行，可以生成令牌，加在本页地址和 #token= 之后：",
  ],

  devices: ["Devices", "设备"],
  devicesTitle: ["xiaozhi devices", "小智设备"],
  close: ["Close", "关闭"],
  devicesLocked: [
    "Only the operator may admit devices. Enter the API key, or open the link that the gateway printed for this.",
    "只有管理员可以添加设备。请输入 API 密钥，或打开网关启动时打印的设备链接。",
  ],
  apiKey: ["API key", "API 密钥"],
  unlock: ["Unlock", "解锁"],
  wrongKey: ["That is not the API key.", "API 密钥不正确。"],
  devicesHint: [
    "Give the device this OTA address, restart it, and enter the code that it shows.",
    "把设备的 OTA 地址设为下面的地址，重启后输入它显示的验证码。",
  ],
  loopback: [
    "Put this computer’s network address in it, and serve with --host 0.0.0.0.",
    "请把其中的主机换成本机的局域网地址，并用 --host 0.0.0.0 启动。",
  ],
  code: ["Activation code", "验证码"],
  admit: ["Admit", "添加"],
  wrongCode: ["No device is waiting with that code.", "没有设备在使用这个验证码。"],
  isAdmitted: ["is admitted.", "已添加。"],
  waiting: ["Waiting", "待激活"],
  admitted: ["Admitted", "已激活"],
  revoke: ["Revoke", "移除"],
  reallyRevoke: ["Really revoke?", "确定移除？"],
  revoked: ["is revoked.", "已移除。"],
  findMac: ["Find a MAC address", "查找 MAC 地址"],
  moreDevices: ["There are more. Type part of a MAC address to find one.", "还有更多设备，输入部分 MAC 地址即可查找。"],
  gone: ["That device is gone already.", "该设备已被移除。"],

  switched: [
    "Duplex takes no typing, so the call is now turn by turn.",
    "全双工模式不支持打字，已切换为自动轮流。",
  ],
  denied: [
    "The microphone is blocked. Allow it in this site’s settings, or type instead.",
    "麦克风被禁用。请在网站设置中允许使用，或改为打字。",
  ],
  microphone: [
    "No microphone is available. Connect one, or type instead.",
    "没有可用的麦克风。请连接麦克风，或改为打字。",
  ],
  insecure: [
    "Browsers give the microphone only to HTTPS and localhost. You can still type.",
    "浏览器只允许 HTTPS 或 localhost 页面使用麦克风。你仍然可以打字。",
  ],
  unreachable: ["The gateway does not answer. Is it running?", "网关没有响应，请确认它正在运行。"],
  dropped: ["The connection was lost. Press the button to call again.", "连接已断开，点按按钮重新开始。"],
  failed: ["Something went wrong: ", "出错了："],
};

let chinese = (sessionStorage.getItem("language") ?? navigator.language).startsWith("zh");

const word = (key) => WORDS[key][Number(chinese)];

export const hasWord = (key) => Object.hasOwn(WORDS, key);

/** Make `element` say a word, now and after a change of language. */
export function say(element, key) {
  element.dataset.word = key;
  element.textContent = word(key);
  return element;
}

export function translate() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  document.getElementById("language").lang = chinese ? "en" : "zh-CN";
  for (const element of document.querySelectorAll("[data-word]")) say(element, element.dataset.word);
  for (const element of document.querySelectorAll("[data-label]")) {
    element.setAttribute("aria-label", word(element.dataset.label));
    if ("placeholder" in element) element.placeholder = word(element.dataset.label);
  }
}

export function switchLanguage() {
  chinese = !chinese;
  sessionStorage.setItem("language", chinese ? "zh" : "en");
  translate();
}
