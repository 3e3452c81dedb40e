// Each SDK is made with no options, so it takes its key from the environment.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const messages = [{ role: "user", content: "Hello" }];

for await (const event of await new Anthropic().messages.create({ model: "test", max_tokens: 8, messages, stream: true })) {
  console.log(event.delta.text);
  break;
}
for await (const chunk of await new OpenAI().chat.completions.create({ model: "test", messages, stream: true })) {
  console.log(chunk.choices[0].delta.content);
  break;
}
